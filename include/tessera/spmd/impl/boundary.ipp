#include <charconv>
#include <string>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/sharding/to_placement.hpp>
#include <tessera/spmd/detail/lowerings.hpp>

namespace tessera::detail {
namespace boundary {

/// `whole` with each array's sizes replaced by those of its tile. Layouts stay.
inline shape tile_of_shape(const shape& whole, const graph& flat, const placement_id*& next) {
  if (!whole.is_tuple()) return {whole.type, tile_sizes(flat.placements[*next++], whole.sizes), whole.layout};
  shape tuple;
  for (const shape& element : whole.elements) tuple.elements.push_back(tile_of_shape(element, flat, next));
  return tuple;
}

inline shape tile_of_shape(const shape& whole, const graph& flat, std::span<const placement_id> leaves) {
  const placement_id* next = leaves.data();
  return tile_of_shape(whole, flat, next);
}

inline shape with_layouts_of(shape local, const shape& whole) {
  local.layout = whole.layout;
  for (std::size_t index = 0; index < local.elements.size(); ++index) {
    local.elements[index] = with_layouts_of(std::move(local.elements[index]), whole.elements[index]);
  }
  return local;
}

/// Part of an entry of `input_output_alias`: reads `{0,1}` and follows it into `whole`.
inline const shape* read_shape_index(std::string_view& rest, const shape* whole) {
  const std::size_t open = rest.find('{');
  const std::size_t close = rest.find('}');
  if (close == std::string_view::npos || open > close) return nullptr;
  for (const char* next = rest.data() + open + 1; whole != nullptr && next < rest.data() + close;) {
    std::size_t index = 0;
    const auto [end, status] = std::from_chars(next, rest.data() + close, index);
    if (status == std::errc()) whole = index < whole->elements.size() ? &whole->elements[index] : nullptr;
    next = end + 1;
  }
  rest.remove_prefix(close + 1);
  return whole;
}

/// The entries of `{ {0}: (1, {}, may-alias), ... }` whose result and parameter still have one shape.
inline std::string aliases_that_hold(std::string_view aliases, const hlo::signature& local) {
  std::string kept;
  for (std::size_t start = aliases.find('{', 1); start != std::string_view::npos;) {
    const std::size_t end = aliases.find(')', start);
    if (end == std::string_view::npos) break;
    const std::string_view entry = aliases.substr(start, end + 1 - start);
    std::string_view rest = entry;
    const shape* const result = read_shape_index(rest, &local.result);
    rest.remove_prefix(std::min(rest.find_first_of("0123456789"), rest.size()));
    std::size_t number = local.parameters.size();
    std::from_chars(rest.data(), rest.data() + rest.size(), number);
    const shape* const parameter =
        read_shape_index(rest, number < local.parameters.size() ? &local.parameters[number] : nullptr);
    if (result != nullptr && parameter != nullptr && compatible(*result, *parameter)) {
      kept.append(kept.empty() ? "{ " : ", ").append(entry);
    }
    start = aliases.find('{', end);
  }
  return kept.empty() ? kept : kept + " }";
}

inline void annotate(partitioner& context, tile instruction, std::span<const placement_id> leaves) {
  hlo::module& output = context.writer.output();
  output.set_sharding(instruction, output.intern(spell(context.flat, output.shape_of(instruction), leaves)));
}

}  // namespace boundary

void lower_parameter(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  small_vector<placement_id, 4> leaves;
  for (const value_id leaf : flat.results(at)) leaves.push_back(flat.values[leaf].where);
  const shape local = boundary::tile_of_shape(flat.source.shape_of(at.source), flat, leaves);
  const tile parameter = context.writer.restate(at.source, {}, context.writer.output().intern(local));
  boundary::annotate(context, parameter, leaves);
  const tile_list parts = context.writer.leaves_of(parameter);
  for (int leaf = 0; leaf < parts.size(); ++leaf) context.define(flat.results(at)[leaf], {parts[leaf], leaves[leaf]});
}

void lower_entry_outputs(partitioner& context) {
  const hlo::module& source = context.flat.source;
  small_vector<placement_id, 4> leaves;
  tile_list parts;
  for (const value_id id : context.flat.entry().outputs) {
    leaves.push_back(context.finished_place(id));
    parts.push_back(context.tile_of(id, leaves.back()));
  }
  const tile root = context.writer.assemble(source.shape_of(source.root(source.entry())), parts);
  context.writer.output().set_root(context.writer.output().entry(), root);
  boundary::annotate(context, root, leaves);
}

void write_header(partitioner& context) {
  const hlo::module& source = context.flat.source;
  hlo::module& output = context.writer.output();
  hlo::signature local{.result = output.shape_of(output.root(output.entry()))};
  for (const tile parameter : output.parameters(output.entry())) local.parameters.push_back(output.shape_of(parameter));
  if (const std::optional<hlo::signature>& whole = source.header.entry_computation_layout) {
    local.result = boundary::with_layouts_of(std::move(local.result), whole->result);
    for (std::size_t number = 0; number < local.parameters.size(); ++number) {
      local.parameters[number] =
          boundary::with_layouts_of(std::move(local.parameters[number]), whole->parameters[number]);
    }
  }

  for (hlo::raw_attribute attribute : source.raw_attributes()) {
    if (attribute.name.starts_with("allow_spmd_sharding_propagation") || attribute.name == "is_scheduled") continue;
    std::string value(attribute.value);
    if (attribute.name == "frontend_attributes") value = hlo::without_frontend_attributes(value, "xla.sdy.");
    if (attribute.name == "input_output_alias") value = boundary::aliases_that_hold(value, local);
    if (!value.empty()) output.add_raw_attribute({attribute.name, value});
  }
  output.header.name = source.header.name;
  output.header.stack_frame_tables = source.header.stack_frame_tables;
  output.header.num_partitions = context.flat.device_count;
  output.header.replica_count = context.options.replicas ? context.options.replicas : source.header.replica_count;
  if (source.header.entry_computation_layout) output.header.entry_computation_layout = std::move(local);
}

}  // namespace tessera::detail
