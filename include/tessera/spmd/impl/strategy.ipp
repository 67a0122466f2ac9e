#include <algorithm>
#include <limits>

#include <tessera/spmd/detail/manual_axes.hpp>
#include <tessera/spmd/detail/strategy.hpp>

namespace tessera::detail {
namespace strategy_search {

/// How many devices the annotations ask to share a product: those that split its results, and those that split a
/// reduced factor alike in all operands. Fewer might move fewer bytes, but would repeat arithmetic unasked.
inline int implied_parallelism(const factor_map& rule, std::span<const placement> views, int operand_count) {
  placement implied = rule.runnable(views[static_cast<std::size_t>(operand_count)]);
  for (int factor = 0; factor < rule.factor_count(); ++factor) {
    const axis_span axes = views[0].axes(factor);
    if (rule.kind(factor) == factor_kind::reduced && same_axes(axes, views[1].axes(factor))) {
      refine(implied, factor, axes);
    }
  }
  return index_count(implied.used_axes());
}

}  // namespace strategy_search

planned_target plan_target(const placement& from, const placement& wanted, opcode combiner) noexcept {
  if (wanted.unreduced_axes().empty() && same_axes(from.manual_axes(), wanted.manual_axes())) return {wanted};
  planned_target target{manual_part(from)};
  absorb(target.where, wanted);
  for (const digit axis : wanted.unreduced_axes()) {
    if (combiner == opcode::add && lies_within(axis, from.unreduced_axes())) {
      target.where.add_unreduced(axis);
    } else {
      target.newly_unreduced.push_back(axis);
    }
  }
  return target;
}

double strategist::reshard_cost(type_id type, placement_id from, placement_id to) {
  if (from == to) return 0;
  return costs_.get(memo_key(type, from, to), [&] {
    const shape& array = graph_.types[type];
    const placement target = plan_target(graph_.placements[from], graph_.placements[to], opcode::add).where;
    if (target == graph_.placements[from]) return 0.0;
    const auto plan = plan_reshard(array.sizes, byte_width(array.type), graph_.placements[from], target, options_);
    return plan ? static_cast<double>(plan->cost()) : std::numeric_limits<double>::infinity();
  });
}

strategy strategist::describe(const node& at, placement_id assignment) {
  const factor_map& rule = graph_.rule_of(at);
  const placement& factors = graph_.placements[assignment];
  const pool_range tensors{static_cast<std::uint32_t>(placement_pool_.size()), at.tensors.count};
  for (int tensor = 0; tensor < static_cast<int>(at.tensors.count); ++tensor) {
    const bool is_operand = tensor < static_cast<int>(at.operand_count);
    placement_pool_.push_back(
        rule.is_pointwise()
            ? assignment
            : graph_.placements.intern(is_operand ? rule.to_tensor(tensor, factors) : rule.to_result(tensor, factors)));
  }
  return {.assignment = assignment, .tensors = tensors, .parallelism = index_count(factors.used_axes())};
}

strategy strategist::following(const node& at, int tensor, placement_id where) {
  return followers_.get(memo_key(*at.rule, tensor, where), [&] {
    const factor_map& rule = graph_.rule_of(at);
    return describe(at, graph_.placements.intern(rule.runnable(rule.to_factors(tensor, graph_.placements[where]))));
  });
}

std::optional<strategy> strategist::passing_unreduced(const node& at, int count, placement_id partial) {
  const placement_id tiling = graph_.placements.intern(graph_.placements[partial].without_unreduced());
  strategy chosen = following(at, 0, tiling);
  small_vector<placement_id, 4> tensors(placements_of(chosen));
  if (tensors[0] != tiling) return std::nullopt;
  std::fill_n(tensors.begin(), count, partial);
  placement result = graph_.placements[tensors.back()];
  for (const digit axis : graph_.placements[partial].unreduced_axes()) result.add_unreduced(axis);
  tensors.back() = graph_.placements.intern(result);
  chosen.tensors = add_to_pool(placement_pool_, tensors);
  return chosen;
}

std::span<const strategy> strategist::candidates(const node& at, std::span<const placement_id> tensors) {
  memo_key key(*at.rule);
  for (const placement_id where : tensors) key.add(where);
  return candidates_.get(key, [&] { return enumerate(at, tensors); }).in(strategy_pool_);
}

// Each candidate starts from one tensor's tiling, and takes what fits of a second's and then of the others'.
pool_range strategist::enumerate(const node& at, std::span<const placement_id> tensors) {
  const factor_map& rule = graph_.rule_of(at);
  const auto operand_count = static_cast<int>(at.operand_count);
  views_.clear();
  const placement_id manual = graph_.values[graph_.results(at)[0]].manual;
  for (const placement_id given : tensors) {
    const placement_id where = manual == placement_id::replicated ? given : graph_.inside(manual, given);
    views_.push_back(rule.to_factors(static_cast<int>(views_.size()), graph_.placements[where]));
  }
  small_vector<const placement*, 4> distinct;
  for (std::size_t index = 0; index < views_.size(); ++index) {
    const placement& view = views_[(index + at.operand_count) % views_.size()];  // Results first.
    if (std::ranges::none_of(distinct, [&](const placement* seen) { return *seen == view; })) distinct.push_back(&view);
  }

  const bool is_product = rule.reduces() && at.code != opcode::reduce && operand_count >= 2;
  const int least_parallelism = is_product ? strategy_search::implied_parallelism(rule, views_, operand_count) : 1;
  small_vector<placement_id, 12> assignments;
  const auto offer = [&](const placement& merged) {
    const placement assignment = rule.runnable(merged);
    if (index_count(assignment.used_axes()) < least_parallelism) return;
    const placement_id id = graph_.placements.intern(assignment);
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
  if (assignments.empty()) assignments.push_back(following(at, operand_count, tensors[at.operand_count]).assignment);

  const pool_range added{static_cast<std::uint32_t>(strategy_pool_.size()),
                         static_cast<std::uint32_t>(assignments.size())};
  for (const placement_id assignment : assignments) strategy_pool_.push_back(describe(at, assignment));
  return added;
}

}  // namespace tessera::detail
