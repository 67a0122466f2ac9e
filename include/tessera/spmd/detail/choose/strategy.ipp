#include <algorithm>
#include <array>

#include <tessera/ir/channel.hpp>
#include <tessera/spmd/detail/choose/neighbours.hpp>
#include <tessera/spmd/detail/choose/relocation.hpp>
#include <tessera/spmd/detail/choose/strategy.hpp>
#include <tessera/spmd/detail/graph/manual_axes.hpp>

namespace tessera::detail {
namespace strategy_impl {

/// How many devices the annotations ask to share a product: those that split its results, and those that split a
/// reduced factor alike in the first two operands. Fewer might move fewer bytes, but would repeat arithmetic unasked.
inline int implied_parallelism(const factor_map& rule, std::span<const placement> views, int operand_count) {
  placement implied = rule.runnable(views[static_cast<std::size_t>(operand_count)]);
  for (int factor = 0; operand_count >= 2 && factor < rule.factor_count(); ++factor) {
    const axis_span axes = views[0].axes(factor);
    if (rule.kind(factor) == factor_kind::reduced && same_axes(axes, views[1].axes(factor))) {
      refine(implied, factor, axes);
    }
  }
  return index_count(implied.used_axes());
}

inline bool fills_its_dim(std::span<const factor_map::entry> entries, factor_map::entry one) {
  return std::ranges::count(entries, one.dim, &factor_map::entry::dim) == 1;
}

/// The size of each parallel factor that has its dimensions to itself, and 0 for the others.
inline extents room_for_digits(const factor_map& rule, int tensor_count) {
  extents room;
  for (int factor = 0; factor < rule.factor_count(); ++factor) {
    room.push_back(rule.kind(factor) == factor_kind::parallel ? rule.size(factor) : 0);
  }
  for (int tensor = 0; tensor < tensor_count; ++tensor) {
    for (const factor_map::entry entry : rule.entries(tensor)) {
      if (!fills_its_dim(rule.entries(tensor), entry)) room[entry.factor] = 0;
    }
  }
  return room;
}

/// The assignment that follows a tensor, with the digits that the op would gather on parallel factors instead.
/// Nothing if there are no such digits.
inline std::optional<placement> with_digits_moved(const factor_map& rule, int tensor, const extents& op_room,
                                                  const placement& where, const placement& view) {
  placement moved = rule.runnable(view);
  axis_list stranded;
  for (const factor_map::entry entry : rule.entries(tensor)) {
    const factor_kind kind = rule.kind(entry.factor);
    if (kind != factor_kind::whole && kind != factor_kind::exchanged) continue;
    if (!moved.axes(entry.factor).empty() || !fills_its_dim(rule.entries(tensor), entry)) continue;
    for (const digit axis : where.axes(entry.dim)) stranded.push_back(axis);
  }
  if (stranded.empty()) return std::nullopt;

  extents room(rule.factor_count(), 0);
  for (const auto [dim, factor] : rule.entries(tensor)) room[factor] = op_room[factor];
  relocate(moved, stranded, room);
  return moved;
}

/// Whether `tile_of` a partition is the same for all that take part in a collective together.
template <class TileOf>
bool groups_agree(const op& collective, int partitions, TileOf tile_of) {
  bool agree = true;
  const auto compare = [&](int a, int b) { agree = agree && tile_of(a % partitions) == tile_of(b % partitions); };
  visit_collective(collective, [&](const auto& attributes) {
    if constexpr (requires { attributes.source_target_pairs; }) {
      for (int index = 0; index < attributes.source_target_pairs.size(); ++index) {
        const auto [source, target] = attributes.source_target_pairs[index];
        compare(source, target);
      }
    } else {
      // Groups of replicas, like the empty list, take in all partitions.
      const replica_groups& groups = attributes.replica_groups;
      if constexpr (requires { attributes.use_global_device_ids; }) agree = attributes.use_global_device_ids;
      agree = agree && groups.group_count() > 0;
      for (int group = 0; group < groups.group_count(); ++group) {
        for (int index = 1; index < groups.group_size(group); ++index)
          compare(groups.member(group, 0), groups.member(group, index));
      }
    }
  });
  return agree;
}

}  // namespace strategy_impl

strategy strategy_table::describe(const node& at, placement_id assignment) {
  const factor_map& rule = graph_.rule_of(at);
  const placement& factors = graph_.placements[assignment];
  const pool_range tensors{static_cast<std::uint32_t>(placement_pool_.size()), at.tensors.count};
  for (int tensor = 0; tensor < static_cast<int>(at.tensors.count); ++tensor) {
    const bool is_operand = tensor < static_cast<int>(at.operand_count);
    if (rule.is_pointwise()) {
      placement_pool_.push_back(assignment);
      continue;
    }
    const placement where = is_operand ? rule.to_tensor(tensor, factors) : rule.to_result(tensor, factors);
    placement_pool_.push_back(graph_.placements.intern(where, graph_.placements.order_of(assignment)));
  }
  return {
      .assignment = assignment, .places = tensors.in(placement_pool_), .parallelism = index_count(factors.used_axes())};
}

strategy strategy_table::following(const node& at, int tensor, placement_id where) {
  return followers_.get({*at.rule, tensor, where}, [&] {
    const factor_map& rule = graph_.rule_of(at);
    const placement assignment = rule.runnable(rule.to_factors(tensor, graph_.placements[where]));
    return describe(at, graph_.placements.intern(assignment, graph_.placements.order_of(where)));
  });
}

strategy strategy_table::without_factor(const node& at, const strategy& chosen, int factor) {
  const placement rest = graph_.rule_of(at).runnable(graph_.placements[chosen.assignment].without_dim(factor));
  return describe(at, graph_.placements.intern(rest, graph_.placements.order_of(chosen.assignment)));
}

// The groups follow the region's mesh. Digits from another mesh may leave the manual ones alone, and yet differ in
// them.
strategy strategy_table::within_groups(const node& at, const strategy& chosen) {
  const placement& assignment = graph_.placements[chosen.assignment];
  if (assignment.min_rank() == 0 || !channel_of(graph_.op_of(at))) return chosen;
  const bool agree = groups_agree_.get(memo_key(graph_.source.op_id_of(at.source), chosen.assignment), [&] {
    const placement tiling = assignment.without_manual();
    const std::vector<int> places = places_in(graph_.placements.devices_of(chosen.assignment));
    return strategy_impl::groups_agree(graph_.op_of(at), graph_.device_count, [&](int device) {
      return index_along(tiling.used_axes(), places.empty() ? device : places[static_cast<std::size_t>(device)]);
    });
  });
  return agree ? chosen : following(at, 0, graph_.values[graph_.results(at)[0]].manual);
}

std::optional<strategy> strategy_table::passing_unreduced(const node& at, std::span<const int> operands,
                                                          placement_id partial) {
  const int which = (operands[0] * 2) + static_cast<int>(operands.size());
  return passers_.get({*at.rule, partial, which}, [&]() -> std::optional<strategy> {
    const placement_id tiling = graph_.placements.finished(partial);
    strategy chosen = following(at, operands[0], tiling);
    small_vector<placement_id, 4> tensors(chosen.places);
    if (tensors[operands[0]] != tiling) return std::nullopt;
    for (const int operand : operands) tensors[operand] = partial;
    placement result = graph_.placements[tensors.back()];
    for (const digit axis : graph_.placements[partial].unreduced_axes()) result.add_unreduced(axis);
    tensors.back() = graph_.placements.intern(result, graph_.placements.order_of(partial));
    chosen.places = add_to_pool(placement_pool_, tensors).in(placement_pool_);
    return chosen;
  });
}

strategy strategy_table::spreading(const node& at, const strategy& chosen) {
  return spreaders_.get({*at.rule, chosen.assignment}, [&] {
    const factor_map& rule = graph_.rule_of(at);
    small_vector<placement_id, 4> tensors(chosen.places);
    for (int operand = 0; operand < static_cast<int>(at.operand_count); ++operand) {
      for (const auto [dim, factor] : rule.entries(operand)) {
        if (rule.kind(factor) == factor_kind::exchanged)
          tensors[operand] = graph_.placements.without_dim(tensors[operand], dim);
      }
    }
    return strategy{chosen.assignment, add_to_pool(placement_pool_, tensors).in(placement_pool_), chosen.parallelism};
  });
}

pool_range strategy_table::describe_all(const node& at, std::span<const placement> assignments, order_id order) {
  small_vector<placement_id, 12> distinct;
  for (const placement& each : assignments) {
    const placement_id id = graph_.placements.intern(graph_.rule_of(at).runnable(each), order);
    if (!distinct.contains(id)) distinct.push_back(id);
  }
  const pool_range added{static_cast<std::uint32_t>(strategy_pool_.size()),
                         static_cast<std::uint32_t>(distinct.size())};
  for (const placement_id assignment : distinct) strategy_pool_.push_back(describe(at, assignment));
  return added;
}

std::span<const strategy> strategy_table::adapted(const node& at, const strategy& now, int tensor, placement_id where) {
  const auto find = [&] {
    std::array both{where, now.assignment};
    const std::optional<order_id> order = graph_.placements.align(both);
    const placement& before = graph_.placements[order ? both[1] : graph_.values[graph_.results(at)[0]].manual];
    const std::vector<placement> found =
        adapted_assignments(graph_.rule_of(at), before, tensor, graph_.placements[both[0]]);
    return describe_all(at, found, order.value_or(graph_.placements.order_of(where)));
  };
  return neighbours_.get(memo_key(*at.rule, now.assignment, tensor, where), find).in(strategy_pool_);
}

std::span<const strategy> strategy_table::rearranged(const node& at, const strategy& now) {
  const auto find = [&] {
    return describe_all(at, rearranged_assignments(graph_.rule_of(at), graph_.placements[now.assignment]),
                        graph_.placements.order_of(now.assignment));
  };
  return neighbours_.get(memo_key(*at.rule, now.assignment), find).in(strategy_pool_);
}

std::span<const strategy> strategy_table::candidates(const node& at, std::span<const placement_id> tensors) {
  memo_key key(*at.rule);
  for (const placement_id where : tensors) key.add(where);
  return candidates_.get(key, [&] { return enumerate(at, tensors); }).in(strategy_pool_);
}

pool_range strategy_table::enumerate(const node& at, std::span<const placement_id> tensors) {
  const placement_id wanted = tensors[at.operand_count];
  small_vector<order_id, 4> orders{graph_.placements.order_of(wanted)};
  for (const placement_id where : tensors) {
    const bool may_shuffle = graph_.placements[wanted].manual_axes().empty();
    if (may_shuffle && !orders.contains(graph_.placements.order_of(where)))
      orders.push_back(graph_.placements.order_of(where));
  }
  small_vector<placement_id, 12> assignments;
  for (const order_id order : orders) add_assignments(at, tensors, order, assignments);
  if (assignments.empty()) assignments.push_back(following(at, static_cast<int>(at.operand_count), wanted).assignment);

  const pool_range added{static_cast<std::uint32_t>(strategy_pool_.size()),
                         static_cast<std::uint32_t>(assignments.size())};
  for (const placement_id assignment : assignments) strategy_pool_.push_back(describe(at, assignment));
  return added;
}

// Each candidate starts from one tensor's tiling, and takes what fits of a second's and then of the others'. A tiling
// that this order of devices cannot spell still offers its tile counts, which a collective-permute reaches.
void strategy_table::add_assignments(const node& at, std::span<const placement_id> tensors, order_id order,
                                     small_vector<placement_id, 12>& assignments) {
  const factor_map& rule = graph_.rule_of(at);
  const auto operand_count = static_cast<int>(at.operand_count);
  views_.clear();
  const placement_id manual = graph_.values[graph_.results(at)[0]].manual;
  small_vector<placement_id, 4> spelled;
  for (const placement_id given : tensors) {
    const placement_id where = manual == placement_id::replicated
                                   ? graph_.placements.in_order(given, order).value_or(given)
                                   : graph_.inside(manual, given);
    views_.push_back(rule.to_factors(static_cast<int>(views_.size()), graph_.placements[where]));
    spelled.push_back(where);
  }
  small_vector<const placement*, 4> distinct;
  for (std::size_t index = 0; index < views_.size(); ++index) {
    const placement& view = views_[(index + at.operand_count) % views_.size()];  // Results first.
    if (std::ranges::none_of(distinct, [&](const placement* seen) { return *seen == view; })) distinct.push_back(&view);
  }

  const int least_parallelism =
      rule.is_compute_bound() ? strategy_impl::implied_parallelism(rule, views_, operand_count) : 1;
  const auto offer = [&](const placement& merged) {
    const placement assignment = rule.runnable(merged);
    if (index_count(assignment.used_axes()) < least_parallelism) return;
    const placement_id id = graph_.placements.intern(assignment, order);
    if (!assignments.contains(id)) assignments.push_back(id);
  };
  for (const placement* first : distinct) {
    offer(*first);
    for (const placement* second : distinct) {
      placement merged = *first;
      if (first == second || !absorb(merged, *second)) continue;
      offer(merged);
      for (const placement* other : distinct) {
        if (other != first && other != second && absorb(merged, *other)) offer(merged);
      }
    }
  }
  const extents room = strategy_impl::room_for_digits(rule, spelled.size());
  for (int tensor = 0; tensor < spelled.size(); ++tensor) {
    const std::optional<placement> moved = strategy_impl::with_digits_moved(
        rule, tensor, room, graph_.placements[spelled[tensor]], views_[static_cast<std::size_t>(tensor)]);
    if (moved) offer(*moved);
  }
}

}  // namespace tessera::detail
