#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include <tessera/search/detail/contract.hpp>
#include <tessera/search/detail/messages.hpp>
#include <tessera/search/detail/subtrees.hpp>
#include <tessera/search/solver.hpp>

namespace tessera::search {
namespace detail::solver_impl {

constexpr double most_answers_tried = 20'000;
constexpr int most_moments = 1 << 24;
constexpr int sweeps_per_round = 3;
constexpr double closed_gap = 1e-6;

inline result<void> check_valid(const choice_problem& problem, const std::vector<int>& start) {
  const auto are_costs = [](const std::vector<double>& costs) {
    return std::ranges::all_of(costs, [](double cost) { return cost >= 0 && std::isfinite(cost); });
  };
  double most_usage = 0;
  for (std::size_t index = 0; const auto& [costs, holdings] : problem.nodes) {
    if (costs.empty() || !are_costs(costs)) return invalid_input("node ", index, " must have finite costs from 0");
    for (const auto& [first, end, bytes] : holdings) {
      if (first < 0 || end < first || end > most_moments)
        return invalid_input("node ", index, " must hold memory between the moments 0 and ", most_moments);
      if (bytes.size() != costs.size() || std::ranges::min(bytes) < 0)
        return invalid_input("node ", index, " must hold a number of bytes from 0 for each strategy");
      most_usage += static_cast<double>(std::ranges::max(bytes));
    }
    if (most_usage > 0x1p62)
      return invalid_input("all holdings must add up to less than 2^62, but do not by node ", index);
    if (!start.empty() &&
        (start.size() != problem.nodes.size() || start[index] < 0 || start[index] >= std::ssize(costs)))
      return invalid_input("the start has no strategy of node ", index);
    ++index;
  }
  const auto count = [&](int node) {
    return node >= 0 && node < std::ssize(problem.nodes) ? problem.nodes[static_cast<std::size_t>(node)].costs.size()
                                                         : 0;
  };
  for (std::size_t index = 0; const auto& [first, second, costs] : problem.edges) {
    if (first == second || costs.empty() || costs.size() != count(first) * count(second) || !are_costs(costs))
      return invalid_input("edge ", index,
                           " must join two nodes, with a finite cost from 0 for each pair of their strategies");
    ++index;
  }
  return {};
}

inline bool is_better(const solution& a, const solution& b) {
  return std::tuple(!a.fits, a.fits ? 0 : a.peak, a.cost) < std::tuple(!b.fits, b.fits ? 0 : b.peak, b.cost);
}

inline solution judged(const adjacency& graph, const answer& chosen) {
  solution found{.strategies = {chosen.begin(), chosen.end()}, .peak = usage(graph.problem, chosen).peak()};
  found.fits = found.peak <= graph.problem.limit.value_or(INT64_MAX);
  for (std::size_t node = 0; node < chosen.size(); ++node) {
    found.cost += graph.problem.nodes[node].costs[chosen[node]];
    for (const neighbour& next : graph.of[node])
      found.cost += next.node > node ? next.cost(chosen[node], chosen[next.node]) : 0;
  }
  return found;
}

inline solution best_of_all(const adjacency& graph) {
  answer tried(graph.of.size());
  solution best = judged(graph, tried);
  for (std::size_t node = 0; node < tried.size();) {
    if (++tried[node] == graph.count(node)) {
      tried[node++] = 0;
      continue;
    }
    if (solution next = judged(graph, tried); is_better(next, best)) best = std::move(next);
    node = 0;
  }
  best.lower_bound = best.cost;
  return best;
}

/// The prices of memory by moment. They rise where an answer passes the limit, and all fall when one fits, by steps
/// that shrink with each turn.
class memory_prices {
 public:
  explicit memory_prices(const choice_problem& problem) : problem_(problem) {}

  double total = 0;

  /// With `share` of the prices.
  [[nodiscard]] priced_costs costs(double share) const {
    std::vector<double> before(by_moment_.size() + 1);
    std::partial_sum(by_moment_.begin(), by_moment_.end(), before.begin() + 1);
    priced_costs found;
    found.reserve(problem_.nodes.size());
    for (const auto& [plain, holdings] : problem_.nodes) {
      std::vector<double>& own = found.emplace_back(plain);
      for (std::size_t index = 0; total > 0 && index < holdings.size(); ++index) {
        const auto& [first, end, bytes] = holdings[index];
        const double price = share * (before[static_cast<std::size_t>(end)] - before[static_cast<std::size_t>(first)]);
        for (std::size_t strategy = 0; strategy < own.size(); ++strategy)
          own[strategy] += price * static_cast<double>(bytes[strategy]);
      }
    }
    return found;
  }

  void adjust(const answer& chosen, const solution& outcome, double bound) {
    if (outcome.fits && total == 0) return;
    if (total > 0) step_ = std::clamp(step_ * (outcome.fits == did_fit_ ? 1.3 : 0.5), 0.01, 3.0);
    did_fit_ = outcome.fits;
    const std::vector<std::int64_t> held = usage(problem_, chosen).by_moment();
    by_moment_.resize(held.size());
    const auto limit = static_cast<double>(*problem_.limit);
    const double first = 0.05 * (bound > 0 ? bound : std::max(outcome.cost, 1e-30)) / static_cast<double>(outcome.peak);
    double all_excess = 0;
    for (const std::int64_t bytes : held) all_excess += std::max(static_cast<double>(bytes) - limit, 0.0);
    const double rise = outcome.fits || total > 1e200 ? 0 : (total > 0 ? step_ * total : first) / all_excess;
    for (std::size_t moment = 0; moment < held.size(); ++moment) {
      const double excess = static_cast<double>(held[moment]) - limit;
      // A moment with room to spare loses its price, even while others are short.
      const double fall = outcome.fits ? step_ : std::min(step_, 1.0) * std::max(-excess, 0.0) / std::max(limit, 1.0);
      by_moment_[moment] = (by_moment_[moment] / (1 + fall)) + (rise * std::max(excess, 0.0));
    }
    total = std::accumulate(by_moment_.begin(), by_moment_.end(), 0.0);
  }

 private:
  const choice_problem& problem_;
  std::vector<double> by_moment_;
  double step_ = 1;
  bool did_fit_ = false;
};

inline solution run_stream(const adjacency& graph, const solver_options& options, std::uint32_t stream) {
  const choice_problem& problem = graph.problem;
  messages passing(graph);
  subtree_descent descent(graph, stream);
  memory_prices prices(problem);
  std::optional<solution> best;
  if (!options.start.empty()) best = judged(graph, {options.start.begin(), options.start.end()});
  const auto offer = [&](const answer& chosen) {
    solution found = judged(graph, chosen);
    if (!best || is_better(found, *best)) best = found;
    return found;
  };
  double bound = 0;
  // Streams differ in how they share their work between messages and subtrees.
  const std::int64_t descent_work = graph.entries * (2 + (4 * std::int64_t{stream % 4}));
  for (std::int64_t left = options.work;;) {
    const priced_costs costs = prices.costs(1);
    for (int sweep = 0; sweep < sweeps_per_round; ++sweep)
      bound = std::max(bound, passing.sweep(costs) - (prices.total * static_cast<double>(problem.limit.value_or(0))));
    answer chosen = passing.decide(costs);
    descent.improve(chosen, costs, std::nullopt, descent_work);
    const solution outcome = offer(chosen);
    left -= (std::int64_t{2} * sweeps_per_round * graph.entries) + descent_work;
    if (best->fits && best->cost - bound <= closed_gap * best->cost) break;

    // Lower prices propose to spend what memory the best answer has left.
    if (answer spending(best->strategies.begin(), best->strategies.end()); best->fits) {
      descent.improve(spending, prices.costs(0.5), prices.total > 0 ? problem.limit : std::nullopt, descent_work);
      offer(spending);
      left -= descent_work;
    }
    if (left <= 0 || (options.should_stop && options.should_stop())) break;
    prices.adjust(chosen, outcome, bound);
  }
  best->lower_bound = best->fits ? std::min(bound, best->cost) : bound;
  return *std::move(best);
}

inline solution solve_as_given(const choice_problem& problem, const solver_options& options) {
  const adjacency graph(problem);
  double answers = 1;
  for (const choice_node& node : problem.nodes) answers *= static_cast<double>(node.costs.size());
  if (answers <= most_answers_tried &&
      answers * static_cast<double>(graph.of.size()) <= static_cast<double>(options.work))
    return best_of_all(graph);

  std::vector<solution> found(static_cast<std::size_t>(std::max(options.streams, 1)));
  options.for_each(found.size(), [&](std::size_t stream) {
    found[stream] = run_stream(graph, options, static_cast<std::uint32_t>(stream));
  });
  const double bound = std::ranges::max_element(found, {}, &solution::lower_bound)->lower_bound;
  solution best = std::move(*std::ranges::min_element(found, is_better));
  best.lower_bound = best.fits ? std::min(bound, best.cost) : bound;
  return best;
}

}  // namespace detail::solver_impl

result<solution> solve(const choice_problem& problem, const solver_options& options) {
  using namespace detail::solver_impl;
  TESSERA_TRY(check_valid(problem, options.start));
  if (std::isinf(problem.never) || !options.start.empty()) return solve_as_given(problem, options);
  const detail::contraction smaller(problem);
  solution found = solve_as_given(smaller.problem, options);
  found.strategies = smaller.expanded(found.strategies);
  return found;
}

}  // namespace tessera::search
