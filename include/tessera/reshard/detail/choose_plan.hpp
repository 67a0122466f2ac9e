// Chooses the plan for a reshard: each route that applies is written out as a plan, and the best is kept.
//
// On a 2 x 2 mesh with the axes x and y:
//
//   [x,-] to [-,x]      direct_route is not blocked, and nothing receives fewer bytes: one all-to-all
//   [x,y] to [y,x]      it is blocked, so permuting_route is tried: one collective-permute
//   [x,y,-] to [-,x,y]  blocked too; permuting_route and chained_route are both priced
//
// A route is tried again with temporary splits, and for uneven tiles with each overlap_strategy. `solve` is the entry.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include <tessera/reshard/detail/chained_route.hpp>
#include <tessera/reshard/detail/permuting_route.hpp>
#include <tessera/reshard/detail/route_writer.hpp>
#include <tessera/sharding/detail/whole_axes.hpp>

namespace tessera::detail {

[[nodiscard]] constexpr bool has_allowed_groups(const reshard_plan& plan, const reshard_options& options) noexcept {
  if (options.mesh_axes.empty()) return true;
  for (const reshard_step step : plan.steps()) {
    if (step.kind < reshard_step_kind::reduce_scatter || step.kind > reshard_step_kind::all_gather) continue;
    if (!step.device_order.empty()) return false;
    for (const digit axis : step.axes) {
      if (!is_whole_axes(axis, options.mesh_axes)) return false;
    }
  }
  return true;
}

/// Builds each candidate, and keeps the best.
class plan_chooser {
 public:
  constexpr plan_chooser(const reshard_problem& problem, reshard_plan& best) noexcept
      : problem_(problem), best_(best) {}

  /// `write` gives a route_writer all steps from the source to the target.
  template <class Write>
  constexpr void offer(Write write, std::optional<overlap_strategy> strategy = {}) {
    const auto build = [&](reshard_plan& plan) {
      route_writer writer(plan, problem_, strategy);
      write(writer);
      writer.finish();
    };
    if (!std::exchange(has_plan_, true)) {
      build(best_);
      return;
    }
    reshard_plan candidate;
    build(candidate);
    if (beats_best(candidate)) best_ = std::move(candidate);
  }

  template <class Write>
  constexpr void offer_with_every_strategy(Write write) {
    for (const bool dim_by_dim : {false, true}) {
      if (dim_by_dim && problem_.sizes.size() == 1) break;
      for (const bool fewest_turns : {true, false}) offer(write, overlap_strategy{fewest_turns, dim_by_dim});
    }
  }

  template <class Route>
  constexpr void offer_route(const Route& route) {
    offer([&](route_writer& writer) {
      if constexpr (requires { route.add_steps(writer); }) {
        route.add_steps(writer);
      } else {
        route.add_steps(writer.builder());
      }
    });
    if constexpr (std::is_same_v<Route, direct_route>) offer_in_stages(route);
  }

  template <class Route>
  constexpr void offer_with_temporary_splits(const Route& route) {
    offer_route(route);
    for (const temporary_split what : {temporary_split::unreduced, temporary_split::all}) {
      if (!route.may_split_temporarily(problem_, what)) continue;
      Route finer = route;
      if (finer.split_temporarily(problem_, what)) offer_route(finer);
    }
  }

 private:
  constexpr void offer_in_stages(const direct_route& route) {
    if (problem_.options.prices().is_uniform() || route.is_blocked()) return;
    for (const digit slow : problem_.slow_axes()) {
      for (const direct_route::staged what :
           {direct_route::staged::gather, direct_route::staged::exchange, direct_route::staged::both}) {
        direct_route staged = route;
        if (staged.cross_first(slow, what)) offer([&](route_writer& writer) { staged.add_steps(writer.builder()); });
      }
    }
  }

  /// Allowed groups come first, then buffers that stay within the tiles, the limit on collectives, and the cost.
  [[nodiscard]] constexpr bool beats_best(const reshard_plan& candidate) const noexcept {
    const bool is_allowed = has_allowed_groups(candidate, problem_.options);
    if (is_allowed != has_allowed_groups(best_, problem_.options)) return is_allowed;
    const std::int64_t room = problem_.buffer_limit();
    const auto over = [](std::int64_t amount, std::int64_t limit) { return amount > limit ? amount : limit; };
    if (over(candidate.peak_bytes(), room) != over(best_.peak_bytes(), room))
      return candidate.peak_bytes() < best_.peak_bytes();
    const int most = problem_.options.max_collectives;
    if (over(candidate.collective_count(), most) != over(best_.collective_count(), most)) {
      return candidate.collective_count() < best_.collective_count();
    }
    return candidate.cost() < best_.cost();
  }

  const reshard_problem& problem_;
  reshard_plan& best_;
  bool has_plan_ = false;
};

constexpr void offer_overlaps(const reshard_problem& problem, const permuting_route& route, plan_chooser& chooser) {
  constexpr int most_rounds = 64;  // Scheduling them takes time by their square.
  const int rounds = problem.options.max_collectives < most_rounds ? problem.options.max_collectives : most_rounds;
  if (problem.from.device_count() > max_listed_devices || !route.has_few_overlaps(rounds)) return;
  for (const bool fewest_turns : {true, false}) {
    chooser.offer([&](route_writer& writer) { route.add_overlap_steps(writer); },
                  overlap_strategy{.fewest_turns = fewest_turns});
  }
}

/// Whether the two sides split some dimension into counts of which neither divides the other.
[[nodiscard]] constexpr bool has_indivisible_counts(const reshard_problem& problem) noexcept {
  for (int dim = 0; dim < problem.sizes.size(); ++dim) {
    const int source = problem.from.tile_count(dim);
    const int target = problem.to.tile_count(dim);
    if (source % target != 0 && target % source != 0) return true;
  }
  return false;
}

/// Reduces along the fast axes first and scatters the sums, so that only a part of each crosses the slow ones.
constexpr void offer_staged_reduction(const reshard_problem& problem, plan_chooser& chooser) {
  short_axis_list fast = problem.to_reduce;
  for (const digit axis : problem.slow_axes()) {
    if (is_on_mesh_of(axis, fast)) remove_axis(fast, axis);
  }
  short_axis_list slow = problem.to_reduce;
  for (const digit axis : fast) remove_axis(slow, axis);
  for (int dim = 0; !fast.empty() && !slow.empty() && dim < problem.sizes.size(); ++dim) {
    if (problem.source_tile[dim] % index_count(fast) != 0) continue;
    placement midpoint = problem.untouched_axes();
    for (const digit axis : slow) midpoint.add_unreduced(axis);
    for (int each = 0; each < problem.from.min_rank(); ++each) midpoint.split(each, problem.from.axes(each));
    midpoint.split(dim, fast);
    const direct_route rest(midpoint, problem.to, slow, problem.options.collectives);
    if (rest.is_blocked()) continue;
    chooser.offer([&](route_writer& writer) {
      direct_route(problem.from, midpoint, fast, problem.options.collectives).add_steps(writer.builder());
      rest.add_steps(writer.builder());
    });
  }
}

constexpr void offer_even_plans(const reshard_problem& problem, plan_chooser& chooser) {
  const available_collectives collectives = problem.options.collectives;
  const direct_route direct(problem.from, problem.to, problem.to_reduce, collectives);
  if (!problem.orders_differ && !direct.is_blocked()) {
    chooser.offer_with_temporary_splits(direct);
    if (!problem.options.prices().is_uniform()) offer_staged_reduction(problem, chooser);
    return;
  }
  if (collectives.collective_permute) {
    const permuting_route permuting(problem);
    chooser.offer_with_temporary_splits(permuting);
    if (has_indivisible_counts(problem) && !problem.has_common_mesh()) offer_overlaps(problem, permuting, chooser);
  }
  if (problem.orders_differ) return;
  if (!collectives.collective_permute || !collectives.all_to_all) chooser.offer_route(direct);
  if (const std::optional<placement> midpoint = chained_route::find_midpoint(problem)) {
    chooser.offer_route(chained_route(problem, *midpoint));
  }
}

constexpr void offer_uneven_plans(const reshard_problem& problem, plan_chooser& chooser) {
  const direct_route direct(problem.from, problem.to, problem.to_reduce, problem.options.collectives);
  if (!problem.orders_differ && !direct.is_blocked()) {
    chooser.offer_with_every_strategy([&](route_writer& writer) {
      writer.follow(direct, problem.from, problem.to);
      writer.align_for_target(problem.to);
    });
  }
  const permuting_route permuting(problem);
  chooser.offer_with_every_strategy([&](route_writer& writer) { permuting.add_steps(writer); });
  offer_overlaps(problem, permuting, chooser);
}

/// The last resort of an IR that has no collective-permute.
constexpr void offer_gathering(const reshard_problem& problem, plan_chooser& chooser) {
  placement middle = problem.untouched_axes();
  for (int dim = 0; !problem.orders_differ && dim < problem.sizes.size(); ++dim) {
    if (same_axes(problem.from.axes(dim), problem.to.axes(dim))) middle.split(dim, problem.to.axes(dim));
  }
  const available_collectives collectives = problem.options.collectives;
  chooser.offer(
      [&](route_writer& writer) {
        writer.follow(direct_route(problem.from, middle, problem.to_reduce, collectives), problem.from, middle);
        writer.builder().adopt_target_order();
        writer.follow(direct_route(middle, problem.to, {}, collectives), middle, problem.to);
      },
      overlap_strategy{});
}

/// For an IR that has only whole mesh axes: routes without the all-to-all or reduce-scatter that may use a part of one.
constexpr void offer_plain_routes(const reshard_problem& problem, plan_chooser& chooser) {
  if (!problem.is_uneven && !problem.orders_differ) {
    for (const bool scatters : {problem.options.collectives.reduce_scatter, false}) {
      chooser.offer_route(direct_route(problem.from, problem.to, problem.to_reduce,
                                       {.all_to_all = false, .collective_permute = false, .reduce_scatter = scatters}));
    }
  }
  if (!problem.orders_differ || problem.to.unreduced_axes().empty()) offer_gathering(problem, chooser);
}

constexpr result<reshard_plan> best_plan(const reshard_problem& problem) {
  result<reshard_plan> plan = reshard_plan();
  plan_chooser chooser(problem, *plan);
  if ((problem.from == problem.to && !problem.orders_differ) || problem.source_bytes == 0) {
    const plan_builder no_steps(*plan, problem);
  } else if (!problem.options.collectives.collective_permute && (problem.is_uneven || problem.orders_differ)) {
    offer_gathering(problem, chooser);
  } else if (problem.is_uneven) {
    offer_uneven_plans(problem, chooser);
  } else {
    offer_even_plans(problem, chooser);
  }
  if (!has_allowed_groups(*plan, problem.options)) offer_plain_routes(problem, chooser);
  if (!has_allowed_groups(*plan, problem.options)) {
    set_error(plan, unsupported("the devices that must communicate are not whole axes of the mesh ",
                                joined(problem.options.mesh_axes, "")));
  }
  return plan;
}

/// Takes from each dimension the major digits past which every tile is empty, and adds them to `idle`.
[[nodiscard]] constexpr placement without_empty_tiles(const placement& where, const extents& sizes,
                                                      short_axis_list& idle) {
  placement rest = where;
  for (int dim = 0; dim < where.min_rank(); ++dim) {
    int count = where.tile_count(dim);
    const std::int64_t filled = ceil_div(sizes[dim], ceil_div(sizes[dim], count));
    rest = rest.without_dim(dim);
    for (const digit axis : where.axes(dim)) {
      int dropped = rest.axes(dim).empty() && count / filled > 1
                        ? static_cast<int>(count / filled < axis.size ? count / filled : axis.size)
                        : 1;
      while (axis.size % dropped != 0) --dropped;
      append_axis(idle, major_part(axis, dropped));
      rest.split(dim, after_major_part(axis, dropped));
      count /= dropped;
    }
  }
  return rest;
}

/// With far more tiles than elements, the buffers in between would be mostly padding. Target tiles that are empty may
/// as well be copies of others, and source tiles that are can be filled by a reduction first.
constexpr void avoid_empty_tiles(const reshard_problem& problem, reshard_plan& best) {
  short_axis_list unwanted;
  short_axis_list unfilled;
  const placement to = without_empty_tiles(problem.to, problem.sizes, unwanted);
  placement from =
      problem.from.unreduced_axes().empty() ? without_empty_tiles(problem.from, problem.sizes, unfilled) : problem.from;
  for (const digit axis : unfilled) from.add_unreduced(axis);
  reshard_problem smaller{
      problem.sizes,        problem.element_bytes, from,    to, problem.options, problem.source_order,
      problem.target_order, problem.source_holder, unfilled};
  if (!smaller.measure()) return;
  if (result<reshard_plan> candidate = best_plan(smaller); candidate && candidate->peak_bytes() < best.peak_bytes())
    best = std::move(*candidate);
}

constexpr result<reshard_plan> solve(const reshard_problem& problem) {
  result<reshard_plan> plan = best_plan(problem);
  if (plan && problem.is_uneven && plan->peak_bytes() > problem.buffer_limit()) avoid_empty_tiles(problem, *plan);
  return plan;
}

}  // namespace tessera::detail
