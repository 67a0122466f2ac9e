// Nodes that compute nothing: constraints, barriers, and the borders of manual regions. A border keeps the tile:
//
//   f32[8] split 4 ways outside a region that is manual along those devices      is      a whole f32[2] inside it

#include <array>

#include <tessera/spmd/detail/flatten/annotation_reader.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>
#include <tessera/spmd/detail/propagate/unreduced.hpp>

namespace tessera::detail {
namespace structure_impl {

/// Two placements under which an array outside a manual region and its part inside have the very same tiles.
struct crossing {
  placement_id outside;
  placement_id inside;
};

/// Keeps those of the inner value's digits that cut the part evenly, since padding would shift the tiles after it.
inline crossing cross(partitioner& context, const node& at, value_id outer, value_id inner) {
  graph& flat = context.flat;
  std::array given{at.cuts, flat.values[outer].manual, flat.values[inner].manual};
  const std::optional<order_id> order = flat.placements.align(given);
  if (!order) {
    context.fail(at, not_of_one_mesh());
    return {given[1], given[2]};
  }
  const placement& cuts = flat.placements[given[0]];
  const placement& wanted_inside =
      flat.placements[flat.placements.in_order(flat.placements.tiling_of(flat.values[inner].where), *order)
                          .value_or(placement_id::replicated)];
  const shape& part = flat.type_of(inner);
  placement outside = flat.placements[given[1]];
  placement inside = flat.placements[given[2]];
  absorb(outside, cuts);
  for (const digit axis : cuts.unreduced_axes()) outside.add_unreduced(axis);
  for (int dim = 0; dim < part.rank(); ++dim) {
    if (flat.type_of(outer)[dim] != part[dim] * cuts.tile_count(dim)) continue;
    for (const digit axis : wanted_inside.axes(dim)) {
      const bool is_free =
          independent_part(axis, inside.used_axes()) == axis && independent_part(axis, outside.used_axes()) == axis;
      const bool divides =
          cuts.axes(dim).empty() || part[dim] % (std::int64_t{inside.tile_count(dim)} * axis.size) == 0;
      if (!is_free || !divides) break;
      inside.split(dim, axis);
      outside.split(dim, axis);
    }
  }
  return {flat.placements.intern(outside, *order), flat.placements.intern(inside, *order)};
}

}  // namespace structure_impl

void lower_constraint(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const value_id given = flat.operands(at)[0];
  const value_id marked = flat.results(at)[0];
  const bool binds = constraint_binds(flat, at);
  const placement_id where = binds ? flat.values[marked].where : context.choices.handing_on(given, marked);
  const opcode combiner = flat.combiner_of(binds ? marked : given);
  context.define(marked, {context.tile_of(given, where, combiner), where, combiner});
}

// It writes nothing, and so gets a token of its own as its anchor (control_edges.ipp).
void lower_join(partitioner& /*context*/, const node& /*at*/) {}

void lower_tuple_constant(partitioner& context, const node& at) {
  program_writer& writer = context.writer;
  const local_list parts = writer.leaves_of(writer.restate(at.source, {}, context.flat.source.shape_of(at.source)));
  for (int leaf = 0; leaf < parts.size(); ++leaf) {
    context.define(context.flat.results(at)[leaf], {parts[leaf], placement_id::replicated});
  }
}

void lower_barrier(partitioner& context, const node& at) {
  const auto results = context.flat.results(at);
  local_list parts;
  small_vector<placement_id, 4> places;
  for (const value_id operand : context.flat.operands(at)) {
    places.push_back(context.choices.handing_on(operand, results[parts.size()]));
    parts.push_back(context.tile_of(operand, places.back()));
  }
  const local_id all = context.writer.tuple(parts);
  const term barrier = context.writer.restate(at.source, {&all, 1}, context.writer.output().shape_id_of(all));
  for (int leaf = 0; leaf < parts.size(); ++leaf) {
    context.define(results[leaf], {context.writer.tuple_element(barrier, leaf), places[leaf],
                                   context.flat.combiner_of(context.flat.operands(at)[leaf])});
  }
}

void lower_manual_entry(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const value_id outer = flat.operands(at)[0];
  const value_id inner = flat.results(at)[0];
  const auto [outside, inside] = structure_impl::cross(context, at, outer, inner);
  if (context.failed()) return;
  term entering = context.tile_of(outer, outside);
  // The region cannot tell padding from data, and is promised zeros.
  for (int dim = 0; dim < entering.rank(); ++dim) {
    entering = zero_padding(entering, split_of(flat, outer, at.cuts, dim));
  }
  context.define(inner, {entering, inside});
}

void lower_manual_exit(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const value_id inner = flat.operands(at)[0];
  const value_id outer = flat.results(at)[0];
  const auto [outside, inside] = structure_impl::cross(context, at, outer, inner);
  if (context.failed()) return;
  context.define(outer, {context.tile_of(inner, inside), outside, flat.combiner_of(outer)});
}

void lower_parts_entry(partitioner& context, const node& at) {
  graph& flat = context.flat;
  const value_id outer = flat.operands(at)[0];
  const value_id inner = flat.results(at)[0];
  const placement_id inside = flat.values[inner].where;
  const placement_id outside = *seen_from_outside(flat, inside, at.cuts, flat.values[outer].manual);
  context.define(inner, {context.tile_of(outer, outside, flat.combiner_of(inner)), inside});
}

// The op may have left its result unreduced along digits of its own, which stay so if they combine alike.
void lower_parts_exit(partitioner& context, const node& at) {
  graph& flat = context.flat;
  const value_id inner = flat.operands(at)[0];
  const value_id outer = flat.results(at)[0];
  const opcode combiner = flat.combiner_of(inner);
  const auto outside = [&](placement_id inside) {
    return seen_from_outside(flat, inside, at.cuts, flat.values[outer].manual);
  };
  std::optional<version> made = context.versions.first(inner);
  const bool fits = made && outside(made->where) &&
                    (made->combiner == combiner || flat.placements[made->where].unreduced_axes().empty());
  if (!fits) made = version{context.tile_of(inner, flat.values[inner].where), flat.values[inner].where};
  context.define(outer, {made->instruction, *outside(made->where), combiner});
}

}  // namespace tessera::detail
