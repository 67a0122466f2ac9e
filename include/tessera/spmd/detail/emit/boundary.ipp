#include <string>
#include <unordered_map>

#include <tessera/hlo/aliases.hpp>
#include <tessera/hlo/detail/tuples.hpp>
#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/hlo/shardy.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>
#include <tessera/spmd/detail/propagate/fit_boundary.hpp>

namespace tessera::detail {
namespace boundary_impl {

/// `whole` with each array's sizes replaced by those of its tile. Layouts stay.
inline shape tile_of_shape(shape whole, const graph& flat, std::span<const placement_id> leaves) {
  auto next = leaves.begin();
  hlo::detail::for_each_leaf(whole, [&](shape& leaf, const dim_list& /*index*/) {
    leaf = {leaf.type, tile_sizes(flat.placements[*next++], leaf.sizes), leaf.layout};
  });
  return whole;
}

inline shape with_layouts_of(shape local, const shape& whole) {
  local.layout = whole.layout;
  for (std::size_t index = 0; index < local.elements.size(); ++index) {
    local.elements[index] = with_layouts_of(std::move(local.elements[index]), whole.elements[index]);
  }
  return local;
}

/// A result that is free takes the placement of the parameter whose memory it is to reuse. Returns the aliases
/// whose two ends then have one shape, as the header spells them.
inline std::string honour_aliases(partitioner& context, std::span<const value_id> parameters,
                                  small_vector<placement_id, 4>& places) {
  const graph& flat = context.flat;
  std::string kept;
  const node root{.source = flat.source.root(flat.source.entry())};
  result<std::vector<hlo::io_alias>> aliases = hlo::aliases_of(flat.source);
  if (!aliases) {
    context.fail(root, std::move(aliases).error());
    return kept;
  }
  for (const hlo::io_alias& each : *aliases) {
    const value& result = flat.values[flat.entry().outputs[each.result.leaf]];
    const value& parameter = flat.values[parameters[each.parameter.leaf]];
    placement_id& where = places[each.result.leaf];
    if (!result.annotated && result.type == parameter.type && result.manual == parameter.manual &&
        flat.placements[parameter.where].unreduced_axes().empty())
      where = parameter.where;
    const hlo::module& output = context.writer.output();
    if (output[context.tile_shape(result.type, where)].byte_size() ==
        output[context.tile_shape(parameter.type, parameter.where)].byte_size()) {
      kept.append(kept.empty() ? "{ " : ", ").append(concat(each));
    } else if (each.is_required) {
      context.fail(root, invalid_input("the alias ", each, " joins tiles of different sizes")
                             .with_note("give the result its parameter's sharding, or say may-alias"));
    } else {
      context.log(log_level::warning, root, "the alias ", each, " joins tiles of different sizes, and is left out");
    }
  }
  return kept.empty() ? kept : kept + " }";
}

inline void annotate(partitioner& context, local_id instruction, std::span<const value_id> arrays,
                     std::span<const placement_id> leaves) {
  hlo::module& output = context.writer.output();
  output.set_sharding(instruction, output.intern(spell(context.flat, output.shape_of(instruction), arrays, leaves)));
}

}  // namespace boundary_impl

shape tiled_shape(const graph& flat, const shape& whole, std::span<const value_id> leaves) {
  small_vector<placement_id, 4> places;
  for (const value_id leaf : leaves) places.push_back(flat.values[leaf].where);
  return boundary_impl::tile_of_shape(whole, flat, places);
}

void lower_parameter(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  small_vector<placement_id, 4> leaves;
  for (const value_id leaf : flat.results(at)) leaves.push_back(flat.values[leaf].where);
  const shape local = boundary_impl::tile_of_shape(flat.source.shape_of(at.source), flat, leaves);
  const local_id parameter = context.writer.restate(at.source, {}, context.writer.output().intern(local));
  boundary_impl::annotate(context, parameter, flat.results(at), leaves);
  const local_list parts = context.writer.leaves_of(parameter);
  for (int leaf = 0; const value_id id : flat.results(at)) {
    context.define(id, {parts[leaf], leaves[leaf], flat.combiner_of(id)});
    ++leaf;
  }
}

void lower_entry_outputs(partitioner& context) {
  const graph& flat = context.flat;
  const hlo::module& source = flat.source;
  const std::vector<value_id> parameters = flat.parameter_leaves();
  small_vector<placement_id, 4> leaves;
  for (const value_id id : flat.entry().outputs) {
    const placement_id free = context.choices.returning(id);
    const std::optional<mesh>& grid = context.options.boundary_mesh;
    leaves.push_back(grid ? fitted_to(*grid, context.flat, id, free) : free);
  }
  const std::string aliases = boundary_impl::honour_aliases(context, parameters, leaves);
  if (!aliases.empty()) context.writer.output().add_raw_attribute({"input_output_alias", aliases});

  // One tile can stand for arrays with different shardings, but an instruction has only one annotation.
  std::unordered_map<local_id, placement_id> annotated;
  for (const value_id id : parameters)
    annotated.emplace(context.tile_of(id, flat.values[id].where), flat.values[id].where);
  local_list parts;
  for (const value_id id : flat.entry().outputs) {
    const placement_id where = leaves[parts.size()];
    local_id part = context.tile_of(id, where);
    while (annotated.try_emplace(part, where).first->second != where) {
      part = context.writer.make(opcode::reshape, {part},
                                 array_shape(context.writer.shape_of(part).type, context.writer.shape_of(part).sizes));
    }
    parts.push_back(part);
  }
  const local_id root = context.writer.assemble(source.shape_of(source.root(source.entry())), parts);
  context.writer.output().set_root(context.writer.output().entry(), root);
  boundary_impl::annotate(context, root, flat.entry().outputs, leaves);
}

void write_header(partitioner& context) {
  const hlo::module& source = context.flat.source;
  hlo::module& output = context.writer.output();
  hlo::signature local{.result = output.shape_of(output.root(output.entry()))};
  for (const local_id parameter : output.parameters(output.entry()))
    local.parameters.push_back(output.shape_of(parameter));
  if (const std::optional<hlo::signature>& whole = source.header.entry_computation_layout) {
    local.result = boundary_impl::with_layouts_of(std::move(local.result), whole->result);
    for (std::size_t number = 0; number < local.parameters.size(); ++number) {
      local.parameters[number] =
          boundary_impl::with_layouts_of(std::move(local.parameters[number]), whole->parameters[number]);
    }
  }

  for (hlo::raw_attribute attribute : source.raw_attributes()) {
    if (attribute.name.starts_with("allow_spmd_sharding_propagation") || attribute.name == "is_scheduled" ||
        attribute.name == "input_output_alias")
      continue;
    std::string value(attribute.value);
    if (attribute.name == "frontend_attributes")
      value = hlo::without_frontend_attributes(value, hlo::detail::shardy_prefix);

    if (!value.empty()) output.add_raw_attribute({attribute.name, value});
  }
  output.header.name = source.header.name;
  output.header.stack_frame_tables = source.header.stack_frame_tables;
  output.header.num_partitions = context.flat.device_count;
  output.header.replica_count = context.options.replicas ? context.options.replicas : source.header.replica_count;
  if (source.header.entry_computation_layout) output.header.entry_computation_layout = std::move(local);
}

}  // namespace tessera::detail
