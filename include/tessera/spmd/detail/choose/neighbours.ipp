#include <algorithm>

#include <tessera/spmd/detail/choose/neighbours.hpp>
#include <tessera/spmd/detail/graph/manual_axes.hpp>

namespace tessera::detail {
namespace neighbours_impl {

/// Splits the factor further by as much of `digits` as is unused and divides it. Returns whether there was any.
inline bool take_up(const factor_map& rule, placement& assignment, int factor, axis_span digits) {
  if (rule.kind(factor) == factor_kind::whole) return false;
  const int before = assignment.tile_count(factor);
  for (const digit given : digits) {
    for (const digit piece : pieces_of(given, assignment.used_axes())) {
      const std::int64_t count = assignment.tile_count(factor);
      if (rule.size(factor) == 0 || rule.size(factor) % count != 0) break;
      const digit free = independent_part(piece, assignment.used_axes());
      assignment.split(factor,
                       major_part(free, static_cast<int>(gcd<std::int64_t>(free.size, rule.size(factor) / count))));
    }
  }
  return assignment.tile_count(factor) > before;
}

/// The digits that split factors.
inline axis_list splitting_axes(const placement& assignment) {
  axis_list found;
  for (const digit axis : assignment.used_axes().subspan(assignment.manual_axes().size())) found.push_back(axis);
  return found;
}

}  // namespace neighbours_impl

std::vector<placement> adapted_assignments(const factor_map& rule, const placement& now, int tensor,
                                           const placement& where) {
  using namespace neighbours_impl;
  dim_list others;
  for (int factor = 0; factor < rule.factor_count(); ++factor) {
    if (std::ranges::count(rule.entries(tensor), factor, &factor_map::entry::factor) == 0) others.push_back(factor);
  }
  const axis_list earlier = splitting_axes(now);
  const axis_span parts = where.unreduced_axes();
  const placement followed = rule.to_factors(tensor, where);
  const auto is_split_sum = [&](int factor) {
    return rule.kind(factor) == factor_kind::reduced && !now.axes(factor).empty();
  };
  std::vector<placement> found;
  for (const bool keeps_sums : {true, false}) {
    if (!keeps_sums && std::ranges::none_of(others, is_split_sum)) break;
    placement base = followed;
    for (const int factor : others) {
      if (keeps_sums || rule.kind(factor) != factor_kind::reduced) refine(base, factor, now.axes(factor));
    }
    found.push_back(base);
    for (const int factor : others) {
      const bool is_sum = rule.kind(factor) == factor_kind::reduced;
      placement more = base;
      if (take_up(rule, more, factor, is_sum && !parts.empty() ? parts : axis_span(earlier))) found.push_back(more);
    }
  }
  return found;
}

std::vector<placement> rearranged_assignments(const factor_map& rule, const placement& now) {
  using namespace neighbours_impl;
  std::vector<placement> found;
  for (int taker = 0; taker < rule.factor_count(); ++taker) {
    // What the taker has no room for stays where it was.
    const auto take_from = [&](std::span<const int> givers) {
      placement moved = now;
      for (const int giver : givers) moved = moved.without_dim(giver);
      bool takes = false;
      for (const int giver : givers) takes = take_up(rule, moved, taker, now.axes(giver)) || takes;
      for (const int giver : givers) take_up(rule, moved, giver, now.axes(giver));
      if (takes) found.push_back(moved);
    };
    dim_list givers;
    for (int giver = 0; giver < rule.factor_count(); ++giver) {
      if (giver == taker || now.axes(giver).empty()) continue;
      take_from({&giver, 1});
      givers.push_back(giver);
    }
    if (givers.size() > 1) take_from(givers);
    if (placement fuller = now; take_up(rule, fuller, taker, now.replicated_axes())) found.push_back(fuller);
  }
  return found;
}

}  // namespace tessera::detail
