// The planner: the steps that take an array from one placement to another.
//
//   constexpr placement rows = placement(4).split(0, digit{4, 1});
//   constexpr placement columns = placement(4).split(1, digit{4, 1});
//   constexpr reshard_plan plan = *plan_reshard({8, 8}, 4, rows, columns);
//   static_assert(plan.steps()[0].kind == reshard_step_kind::all_to_all && plan.bytes_received() == 48);
//
// A plan slices first, reduces, moves digits between dimensions by all-to-all, hands tiles over by
// collective-permute, and gathers last. There is no search: at most five candidates are priced, each in time that
// depends on the number of digits and not on the number of devices.
#pragma once

#include <optional>
#include <utility>

#include <tessera/reshard/detail/chained_route.hpp>
#include <tessera/reshard/detail/direct_route.hpp>
#include <tessera/reshard/detail/permuting_route.hpp>
#include <tessera/reshard/detail/plan_builder.hpp>
#include <tessera/reshard/detail/problem.hpp>
#include <tessera/reshard/options.hpp>
#include <tessera/reshard/plan.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/support/extents.hpp>
#include <tessera/support/result.hpp>

namespace tessera {
namespace detail {

template <class Route>
constexpr void follow(const Route& route, const reshard_problem& problem, reshard_plan& plan) {
  plan_builder builder(plan, problem);
  route.add_steps(builder);
}

/// A plan whose buffers stay within the tiles beats any other, and then the cheaper one wins.
template <class Route>
constexpr void follow_if_better(const Route& route, const reshard_problem& problem, reshard_plan& best) {
  reshard_plan rival;
  follow(route, problem, rival);
  const auto fits = [&](const reshard_plan& plan) {
    return plan.peak_bytes() <= problem.source_bytes || plan.peak_bytes() <= problem.target_bytes;
  };
  if (fits(rival) != fits(best) ? fits(rival) : rival.cost() < best.cost()) best = std::move(rival);
}

template <class Route>
constexpr void try_parking(const Route& route, const reshard_problem& problem, reshard_plan& best) {
  for (const parking what : {parking::unreduced, parking::all}) {
    if (!route.can_park(problem, what)) continue;
    Route parked = route;
    if (parked.park(problem, what)) follow_if_better(parked, problem, best);
  }
}

constexpr void choose_plan(const reshard_problem& problem, reshard_plan& plan) {
  const available_collectives collectives = problem.options.collectives;
  const direct_route direct(problem.from, problem.to, problem.to_reduce, collectives);
  if (!direct.is_blocked()) {
    follow(direct, problem, plan);
    try_parking(direct, problem, plan);
    return;
  }
  if (collectives.collective_permute) {
    const permuting_route permuting(problem);
    follow(permuting, problem, plan);
    try_parking(permuting, problem, plan);
    if (!collectives.all_to_all) follow_if_better(direct, problem, plan);
  } else {
    follow(direct, problem, plan);
  }
  if (const std::optional<placement> stop = chained_route::find_stop(problem)) {
    follow_if_better(chained_route(problem, *stop), problem, plan);
  }
}

// Cannot fail. It returns a result so that the plan is built where the caller will find it.
constexpr result<reshard_plan> solve(const reshard_problem& problem) {
  result<reshard_plan> plan = reshard_plan();
  if (problem.from == problem.to || problem.source_bytes == 0) {
    const plan_builder no_steps(*plan, problem);
  } else {
    choose_plan(problem, *plan);
  }
  return plan;
}

}  // namespace detail

/// Plans how an array of `sizes` gets from one placement to another. Axes that are unreduced in `from` and not in
/// `to` are reduced on the way. Manual axes must be the same on both sides, and no data crosses them.
///
/// Tiles that are uneven, and padded differently on the two sides, are `unsupported`.
///
/// Law: with all collectives available, peak_bytes() is that of the larger of the source and the target tile.
/// Law: on one mesh, with all collectives and nothing to reduce, if in each dimension one side's axes are a prefix of
/// the other's, then bytes_received() is the least that any plan could have.
[[nodiscard]] constexpr result<reshard_plan> plan_reshard(const extents& sizes, int element_bytes,
                                                          const placement& from, const placement& to,
                                                          const reshard_options& options = {}) {
  detail::reshard_problem problem{.from = from, .to = to, .options = options};
  TESSERA_TRY(problem.measure(sizes, element_bytes));
  return detail::solve(problem);
}

}  // namespace tessera
