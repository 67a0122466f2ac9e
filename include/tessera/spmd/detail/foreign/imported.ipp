#include <algorithm>
#include <array>

#include <tessera/hlo/combiner.hpp>
#include <tessera/hlo/detail/tuples.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/ir/detail/mesh_groups.hpp>
#include <tessera/spmd/detail/foreign/imported.hpp>

namespace tessera::detail {

imported_graph::imported_graph() { program_.set_entry(program_.add_computation("main")); }

hlo::instruction_id imported_graph::append(const op& operation, const typed_value& result, hlo::instruction_spec rest) {
  rest.op = program_.intern(operation);
  rest.shape = program_.intern(result.type);
  if (result.annotation) rest.sharding = program_.intern(*result.annotation);
  const hlo::instruction_id added = program_.append(program_.entry(), rest);
  op_numbers_.resize(program_.instruction_count());
  if (rest.place.known()) op_numbers_.back() = ops_.size() - 1;
  return added;
}

hlo::instruction_id imported_graph::add_parameter(const typed_value& parameter) {
  const int number = parameter_count_++;
  return append(parameter_op{number}, parameter, {.name = concat("parameter", number)});
}

std::vector<hlo::instruction_id> imported_graph::add_op(const op_description& description,
                                                        std::span<const hlo::instruction_id> operands,
                                                        std::span<const typed_value> results) {
  const text name = concat("op", ops_.size());
  // A kernel sees only its call's target and this config, and needs it to tell ops of one name apart.
  const text config = concat("\"op ", ops_.size(), '"');
  const text keep = concat('{', keep_attribute, "=\"true\"}");
  const std::array<hlo::raw_attribute, 2> tags{{{"backend_config", config}, {"frontend_attributes", keep}}};
  const source_span place = place_of_op(ops_.size());
  ops_.push_back({description.rule});

  if (description.splat && results.size() == 1) {
    const hlo::instruction_id element =
        append(*description.splat, {array_shape(results[0].type.type)}, {.name = name, .place = place});
    return {append(broadcast_op{}, results[0], {.operands = {&element, 1}, .name = name, .place = place})};
  }
  hlo::instruction_spec rest{.operands = operands, .name = name, .place = place};
  op operation = description.operation;
  if (const auto* call = description.operation.get_if<custom_call_op>(); call != nullptr && description.is_foreign) {
    ops_.back().is_foreign = true;
    rest.raw_attributes = std::span(tags).first(description.is_pure ? 1 : 2);
    // An op without results can only be there for its effect.
    if (results.empty() && !description.is_pure) operation = custom_call_op{call->custom_call_target, true};
    if (description.rule && std::ranges::count(foreign_names_, call->custom_call_target) == 0) {
      foreign_names_.push_back(call->custom_call_target);
    }
  }
  hlo::computation_id reducer{};
  if (description.combiner && !results.empty()) {
    reducer = hlo::add_combiner(program_, *description.combiner, results[0].type.type);
    rest.callees = {&reducer, 1};
  }
  if (results.size() == 1) return {append(operation, results[0], rest)};

  typed_value all;
  for (const typed_value& one : results) all.type.elements.push_back(one.type);
  const hlo::instruction_id tuple = append(operation, all, rest);
  std::vector<hlo::instruction_id> elements;
  elements.reserve(results.size());
  for (const typed_value& one : results) {
    const auto index = static_cast<int>(elements.size());
    elements.push_back(
        append(get_tuple_element_op{index}, one, {.operands = {&tuple, 1}, .name = name, .place = place}));
  }
  return elements;
}

void imported_graph::finish(std::span<const hlo::instruction_id> outputs) {
  typed_value all;
  for (const hlo::instruction_id output : outputs) all.type.elements.push_back(program_.shape_of(output));
  append(opcode::tuple, all, {.operands = outputs, .name = "outputs"});
}

spmd_options imported_graph::with_rules(spmd_options options) const {
  for (const std::string& name : foreign_names_) {
    op_handler handler = options.rules.find(name) != nullptr ? *options.rules.find(name) : op_handler();
    handler.accepts = nullptr;
    handler.rule = [this, registered = handler.rule](const custom_call_site& call) -> result<sharding_rule> {
      const std::optional<std::size_t> number = op_of(call.program.origin_for_copy(call.instruction));
      if (number && ops_[*number].is_foreign && ops_[*number].rule) return *ops_[*number].rule;
      if (registered) return registered(call);
      return invalid_input("this op has no rule, although others of its name do");
    };
    options.rules.add(name, std::move(handler));
  }
  return options;
}

std::optional<std::size_t> imported_graph::op_of(hlo::instruction_origin origin) const {
  return origin.instruction ? op_numbers_[hlo::index_of(*origin.instruction)] : std::nullopt;
}

bool imported_graph::is_foreign(const hlo::module& made, hlo::instruction_id id) const {
  const std::optional<std::size_t> number = op_of(made.origin_of(id));
  return number && ops_[*number].is_foreign && is_opaque(made.opcode_of(id));
}

result<void> imported_graph::check_can_make(const hlo::module& made, bool (*can_make)(opcode),
                                            axis_span mesh_axes) const {
  for (const hlo::instruction_id id : made.instructions(made.entry())) {
    const opcode code = made.opcode_of(id);
    if (!has_groups_of(made.op_of(id), mesh_axes)) {
      return unsupported("the per-device program needs the op ", code, " among devices that are not whole mesh axes")
          .at(made.place_of(id));
    }
    if (hlo::detail::only_names_arrays(code) || is_foreign(made, id) || can_make(code)) continue;
    return unsupported("the per-device program needs the op ", code, ", which this IR cannot make")
        .at(made.place_of(id))
        .with_note("add it to can_make() and make() in the IR's ir_traits");
  }
  return {};
}

result<spmd_options> within(const ir_limits& limits, spmd_options options) {
  options.padded_tiles = options.padded_tiles && limits.padded_tiles;
  if (limits.mesh_axes.empty()) return options;
  const int devices = index_count(limits.mesh_axes);
  if (options.devices.value_or(devices) != devices) {
    return invalid_input("the options ask for ", *options.devices, " devices, but the graph's mesh has ", devices);
  }
  if (options.replicas.value_or(1) != 1) return unsupported("replicas of a graph whose groups are axes of its mesh");
  options.devices = devices;
  options.reshard.mesh_axes = limits.mesh_axes;
  options.restates_ops = false;  // The IR might not be able to make the others.
  return options;
}

op_description describe(const hlo::module& program, hlo::instruction_id id) {
  const auto callees = program.callees(id);
  return {.operation = program.op_of(id),
          .combiner = callees.empty() ? std::nullopt : hlo::combiner_of(program, callees.back())};
}

}  // namespace tessera::detail
