#include <algorithm>
#include <array>

#include <tessera/hlo/combiner.hpp>

namespace tessera::hlo {

std::optional<opcode> combiner_of(const module& program, computation_id reducer) noexcept {
  const instruction_id root = program.root(reducer);
  const opcode code = program.opcode_of(root);
  if (!is_combiner(code)) return std::nullopt;
  if (!std::ranges::is_permutation(program.operands(root), program.parameters(reducer))) return std::nullopt;
  return code;
}

computation_id add_combiner(module& program, opcode combiner, element_type type) {
  const computation_id reducer = program.add_computation(concat(combiner, '_', type));
  const shape_id scalar = program.intern(array_shape(type));
  const std::array operands{
      program.append(reducer, {.op = program.intern(parameter_op{0}), .shape = scalar, .name = "x"}),
      program.append(reducer, {.op = program.intern(parameter_op{1}), .shape = scalar, .name = "y"})};
  program.append(reducer, {.op = program.intern(combiner), .shape = scalar, .operands = operands});
  return reducer;
}

}  // namespace tessera::hlo
