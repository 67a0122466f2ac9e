// Ops without an array operand.
#include <tessera/exec/detail/lower/lowering.hpp>

namespace tessera::exec::detail {

result<leaf_refs> lower_constant(plan_builder& out, const instruction& in) {
  const auto& attributes = in.operation.as<constant_op>();
  if (attributes.elided && out.options.only_measures) return emit_kernel(out, in, {in.operation});
  if (attributes.elided) {
    return invalid_input("cannot run %", out.origin.name, ": the text leaves out its elements")
        .with_note("print the module with its large constants");
  }
  leaf_refs values;
  std::span<const std::byte> rest = attributes.bytes;
  for (const shape* leaf : leaves(in.result_shape)) {
    const auto size = static_cast<std::size_t>(leaf->byte_size());
    values.push_back(out.constant(leaf->type, leaf->sizes, rest.first(size)));
    rest = rest.subspan(size);
  }
  return values;
}

result<leaf_refs> lower_iota(plan_builder& out, const instruction& in) {
  const int dim = in.operation.as<iota_op>().iota_dimension;
  const array_ref line = out.convert(out.positions({in.result_shape[dim]}), in.result_shape.type);
  return leaf_refs{broadcast(line, in.result_shape.sizes, {dim})};
}

result<leaf_refs> lower_device_id(plan_builder& out, const instruction& in) {
  const buffer_role role = in.code() == opcode::partition_id ? buffer_role::partition_id : buffer_role::replica_id;
  return leaf_refs{out.allocate(element_type::u32, {}, role)};
}

// Steps keep the program's order, so a token has nothing to carry.
result<leaf_refs> lower_token(plan_builder& out, const instruction& /*in*/) {
  return leaf_refs{out.allocate(element_type::token, {})};
}

}  // namespace tessera::exec::detail
