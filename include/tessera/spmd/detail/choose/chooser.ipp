#include <algorithm>
#include <limits>

#include <tessera/spmd/detail/choose/chooser.hpp>
#include <tessera/spmd/detail/graph/manual_axes.hpp>

namespace tessera::detail {
namespace chooser_impl {

/// Whether the manual digits of `scope` leave room for those that split in `tiling`.
inline bool tiles_fit_inside(const placement& scope, const placement& tiling) {
  placement both = manual_part(scope);
  absorb(both, tiling);
  return both.without_manual().without_unreduced() == tiling.without_manual().without_unreduced();
}

}  // namespace chooser_impl

double chooser::cost_of_tile(value_id id, placement_id wanted) {
  const value& asked = flat.values[id];
  wanted = in_own_scope(id, wanted);
  if (asked.constant_depth > 0 || versions.find(id, wanted, flat.combiner_of(id)) != nullptr) return 0;
  const node& producer = flat.nodes[asked.producer];
  if (is_made_on_demand(flat, id))  // A broadcast, which reshards its operand instead.
    return cost_of_tile(flat.operands(producer)[0], strategies.following(producer, 1, wanted).places[0]);
  if (reshards_outside(id, wanted)) {
    // Costs within a loop are for one trip, and all trips share this one.
    const std::int64_t trips = std::max<std::int64_t>(1, versions.tuple_of(producer.region).trips.value_or(1));
    return cost_of_tile(*asked.outer, wanted) / static_cast<double>(trips);
  }
  if (versions.has_any(id)) return cheapest_version(id, wanted).second;
  return cost_of_reshard(asked.type, asked.outer ? versions.entry_place(id) : asked.where, wanted);
}

double chooser::cost_of_reshard(type_id type, placement_id from, placement_id to) {
  if (from == to) return 0;
  return costs_.get({type, from, to}, [&] {
    const planned_reshard planned = plan(type, from, to, true);
    return planned.plan ? planned.plan->cost() : std::numeric_limits<double>::infinity();
  });
}

double chooser::cost_of_reshard(type_id type, const version& from, placement_id to) {
  return cost_of_reshard(type_to_send(type, from, to, true), from.where, to);
}

std::pair<version, double> chooser::cheapest_version(value_id id, placement_id wanted) {
  const version* best = nullptr;
  double least = 0;
  for (const version* const from : versions.sources(id)) {
    const double cost = cost_of_reshard(flat.values[id].type, *from, wanted);
    if (best != nullptr && cost >= least) continue;
    best = from;
    least = cost;
  }
  return {*best, least};
}

bool chooser::reshards_outside(value_id input, placement_id wanted) {
  const value& asked = flat.values[input];
  if (!asked.outer || asked.carried) return false;
  const region_tuple& tuple = versions.tuple_of(flat.producer_of(input).region);
  if (tuple.trips) return tuple.hoisted_bytes + growth(input, wanted) <= options.max_hoisted_bytes;
  // A branch may not be taken, so it gets only what costs nothing.
  return flat.values[*asked.outer].constant_depth > 0 ||
         versions.find(*asked.outer, wanted, flat.combiner_of(input)) != nullptr;
}

std::int64_t chooser::growth(value_id id, placement_id wanted) {
  const value& asked = flat.values[id];
  return std::max<std::int64_t>(0, tile_bytes(asked.type, wanted) - tile_bytes(asked.type, asked.where));
}

std::int64_t chooser::tile_bytes(type_id type, placement_id where) {
  return tile_bytes_.get({type, where},
                         [&] { return flat.types[type].is_array() ? flat.tile_shape(type, where).byte_size() : 0; });
}

bool chooser::lies_as_expected(value_id id) const {
  if (flat.values[id].constant_depth > 0) return true;
  if (is_made_on_demand(flat, id)) id = flat.operands(flat.producer_of(id))[0];
  id = flat.outside(id);
  const std::optional<version> given = versions.first(id);
  return !given || given->where == settled[id].made;
}

const strategy* chooser::settled_for(const node& at) const {
  if (settled.size() == 0 || flat.results(at).empty()) return nullptr;
  const std::optional<strategy>& way = settled[flat.results(at)[0]].way;
  const bool holds = way && std::ranges::all_of(flat.operands(at), [&](value_id id) { return lies_as_expected(id); });
  return holds ? &*way : nullptr;
}

placement_id chooser::handing_on(value_id operand, value_id result) const {
  const bool is_settled = settled.size() > 0 && settled[result].way && lies_as_expected(operand);
  return is_settled ? settled[result].way->assignment : versions.finished_place(operand);
}

placement_id chooser::returning(value_id id) const {
  const bool is_settled = settled.size() > 0 && settled[id].returned && lies_as_expected(id);
  return is_settled ? *settled[id].returned : versions.finished_place(id);
}

// A user may be manual along more digits than the value is. A version that said so would keep the planner off those
// digits for other users too.
placement_id chooser::in_own_scope(value_id id, placement_id wanted) {
  const placement_id manual = flat.values[id].manual;
  const placement& where = flat.placements[wanted];
  if (where.manual_axes().empty() ||
      index_count(where.manual_axes()) <= index_count(flat.placements[manual].manual_axes()))
    return wanted;
  const order_id order = flat.placements.order_of(wanted);
  const std::optional<placement_id> own = flat.placements.in_order(manual, order);
  if (!own) return wanted;
  placement same = where.without_manual();
  for (const digit axis : flat.placements[*own].manual_axes()) {
    if (!lies_within(axis, where.manual_axes())) return wanted;
    same.add_manual(axis);
  }
  return flat.placements.intern(same, order);
}

planned_reshard chooser::plan(type_id type, placement_id from, placement_id to, bool keeps_parts) {
  placement_table& table = flat.placements;
  if (table.order_of(from) != table.order_of(to) && keeps_parts && !table[from].unreduced_axes().empty() &&
      !table[to].unreduced_axes().empty()) {
    from = table.in_order(from, table.order_of(to)).value_or(from);
  }
  // An array can be manual along more digits for one of its users without moving.
  const bool is_manual = !table[from].manual_axes().empty();
  if (const order_id given = table.order_of(to); table.order_of(from) != given) {
    to = table.tiling_of(to);
    const bool is_finished = table[to].unreduced_axes().empty();
    if (const std::optional<placement_id> same =
            is_finished ? table.in_order(to, table.order_of(from)) : std::nullopt) {
      to = *same;
    } else if (is_finished || is_manual) {
      from = table.in_order(from, table.order_of(to)).value_or(from);
    }
    // One order may spell both the groups and the tiles, but not as digits of one mesh: take id % 2 and id % 3.
    if (is_manual && !chooser_impl::tiles_fit_inside(table[from], table[to])) {
      from = table.in_order(from, given).value_or(from);
      to = table.in_order(to, given).value_or(to);
    }
  }
  if (is_manual && !table[to].is_replicated() &&
      (table.order_of(from) != table.order_of(to) || !chooser_impl::tiles_fit_inside(table[from], table[to]))) {
    return {unsupported("the two shardings of a manual region are not of one mesh"), {}};
  }
  const placement& source = table[from];
  placement target = manual_part(source);
  absorb(target, table[to]);
  axis_list newly_unreduced;
  for (const digit axis : table[to].unreduced_axes()) {
    const bool may_keep = keeps_parts && table.order_of(from) == table.order_of(to);
    for (const digit part : pieces_of(axis, may_keep ? source.unreduced_axes() : axis_span())) {
      if (may_keep && lies_within(part, source.unreduced_axes())) {
        target.add_unreduced(part);
      } else {
        newly_unreduced.push_back(part);
      }
    }
  }
  const shape& array = flat.types[type];
  const int element_bytes = array.is_array() ? byte_width(array.type) : 1;
  return {plan_reshard(array.sizes, element_bytes, {source, table.devices_of(from), table.holder_of(from)},
                       {target, table.devices_of(is_manual ? from : to), table.holder_of(to)}, options.reshard),
          newly_unreduced};
}

type_id chooser::type_to_send(type_id type, const version& from, placement_id to, bool keeps_parts) {
  const shape& whole = flat.types[type];
  if (!from.combiner || !needs_wider_parts(*from.combiner, whole.type)) return type;
  const axis_span parts = flat.placements[from.where].unreduced_axes();
  const auto is_kept = [&](digit axis) {
    return keeps_parts && lies_within(axis, flat.placements[to].unreduced_axes());
  };
  if (std::ranges::all_of(parts, is_kept)) return type;
  return flat.types.intern(array_shape(type_of_parts(*from.combiner, whole.type), whole.sizes));
}

std::span<const node_id> chooser::users_of(value_id id) {
  if (!users_) {
    users_.emplace();
    for (const node_id each : flat.live_nodes) {
      if (!flat.nodes[each].live) continue;
      for (const value_id operand : flat.operands(flat.nodes[each])) (*users_)[operand].push_back(each);
    }
  }
  return (*users_)[id];
}

}  // namespace tessera::detail
