#include <algorithm>
#include <limits>

#include <tessera/sharding/to_placement.hpp>
#include <tessera/spmd/detail/partitioner.hpp>
#include <tessera/spmd/emit_reshard.hpp>

namespace tessera::detail {

hlo::shape_id partitioner::tile_shape(type_id type, placement_id where) {
  return tile_shapes_.get(memo_key(type, where), [&] {
    const shape& whole = graph_.types[type];
    return writer_.output().intern(array_shape(whole.type, tile_sizes(graph_.placements[where], whole.sizes)));
  });
}

void partitioner::add_version(value_id id, tile instruction, placement_id where, opcode combiner) {
  value_state& state = states_[id];
  versions_.push_back({instruction, where, combiner, state.latest});
  state.latest = static_cast<std::uint32_t>(versions_.size() - 1);
  if (!state.first) state.first = state.latest;
}

void partitioner::define(value_id id, tile instruction, placement_id where, opcode combiner) {
  const value& defined = graph_.values[id];
  if (defined.annotated && where != defined.where) {
    // The user may have asked for this placement to save memory, so no user gets at the earlier one.
    instruction = reshard(id, {instruction, where, combiner}, defined.where);
    where = defined.where;
  }
  add_version(id, instruction, where, combiner);
}

const partitioner::version* partitioner::find_version(value_id id, placement_id where) const noexcept {
  for (std::optional<std::uint32_t> index = states_[id].latest; index; index = versions_[*index].previous) {
    if (versions_[*index].where == where) return &versions_[*index];
  }
  return nullptr;
}

bool partitioner::is_made_on_demand(value_id id) const noexcept {
  const value& asked = graph_.values[id];
  if (asked.constant_depth > 0) return true;
  // Of broadcasts in a row only the first is, which keeps the recursion shallow.
  const node& producer = graph_.nodes[asked.producer];
  return producer.code == opcode::broadcast && !asked.annotated &&
         graph_.nodes[graph_.values[graph_.operands(producer)[0]].producer].code != opcode::broadcast;
}

double partitioner::cost_of_tile(value_id id, placement_id wanted) {
  const value& asked = graph_.values[id];
  if (asked.constant_depth > 0 || find_version(id, wanted) != nullptr) return 0;
  if (is_made_on_demand(id)) {
    const node& broadcast = graph_.nodes[asked.producer];
    const strategy chosen = strategist_.following(broadcast, 1, wanted);
    return cost_of_tile(graph_.operands(broadcast)[0], strategist_.placements_of(chosen)[0]);
  }
  double least = std::numeric_limits<double>::infinity();
  for (std::optional<std::uint32_t> index = states_[id].latest; index; index = versions_[*index].previous) {
    least = std::min(least, strategist_.reshard_cost(asked.type, versions_[*index].where, wanted));
  }
  return least;
}

partitioner::tile partitioner::tile_of(value_id id, placement_id wanted) {
  if (const version* known = find_version(id, wanted)) return known->instruction;
  if (is_made_on_demand(id)) return make_on_demand(id, wanted);

  const auto cost_from = [&](const version& from) {
    return strategist_.reshard_cost(graph_.values[id].type, from.where, wanted);
  };
  version cheapest = versions_[*states_[id].latest];
  for (std::optional<std::uint32_t> index = cheapest.previous; index; index = versions_[*index].previous) {
    if (cost_from(versions_[*index]) < cost_from(cheapest)) cheapest = versions_[*index];
  }
  const tile made = reshard(id, cheapest, wanted);
  add_version(id, made, wanted);
  return made;
}

partitioner::tile partitioner::make_on_demand(value_id id, placement_id wanted) {
  const node& at = graph_.nodes[graph_.values[id].producer];
  const std::optional<strategy> chosen =
      at.rule ? std::optional(strategist_.following(at, static_cast<int>(at.operand_count), wanted)) : std::nullopt;
  const placement_id given = chosen ? strategist_.placements_of(*chosen).back() : placement_id::replicated;
  if (find_version(id, given) == nullptr) {
    const tile made =
        chosen ? run_on_tiles(at, *chosen) : writer_.restate(at.source, {}, tile_shape(graph_.values[id].type, given));
    add_version(id, made, given);
  }
  if (given != wanted) add_version(id, reshard(id, *find_version(id, given), wanted), wanted);
  return versions_[*states_[id].latest].instruction;
}

partitioner::tile partitioner::reshard(value_id id, version from, placement_id wanted) {
  const shape& whole = graph_.type_of(id);
  auto plan = plan_reshard(whole.sizes, byte_width(whole.type), graph_.placements[from.where],
                           graph_.placements[wanted], options_.reshard);
  if (plan) return emit_reshard(writer_, from.instruction, whole.type, *plan, from.combiner);
  if (!failure_) {
    const auto spelled = [&](placement_id where) { return to_sharding(graph_.placements[where], whole.rank()); };
    failure_ = graph_.blame(graph_.nodes[graph_.values[id].producer],
                            std::move(plan).error().with_prefix("in resharding ", whole, " from ", spelled(from.where),
                                                                " to ", spelled(wanted), ", "));
  }
  return from.instruction;
}

}  // namespace tessera::detail
