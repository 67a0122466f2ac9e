// Chooses a strategy for each node of a graph, so that the costs of nodes and edges are least and memory suffices.
//
//   node 0   costs {1, 4}   uses {8, 2} bytes        edge (0, 1)   {0, 3,      under a limit of 9 bytes the answer
//   node 1   costs {1, 2}   uses {4, 1} bytes                       3, 0}      is {0, 1} or {1, 1}, at a cost of 6
//
// Memory gets a price at the moments where it is short. Under those prices, messages along the edges give an answer
// and a lower bound (detail/messages.hpp), and subtrees are then solved exactly, one at a time (detail/subtrees.hpp).
// A problem with few enough answers has them all tried.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <tessera/report/explain.hpp>
#include <tessera/support/result.hpp>
#include <tessera/support/small_vector.hpp>

namespace tessera::search {

/// The moments from `first` to just before `end`.
struct interval {
  int first = 0;  ///< From 0.
  int end = 0;    ///< It may be `first`, for none.
};

/// Something to choose for.
struct choice_node {
  std::vector<double> costs;         ///< One for each strategy.
  std::vector<std::int64_t> usages;  ///< The same, or none if it holds no memory.
  small_vector<interval, 1> lives;   ///< It holds that much in each of these.
};

/// What the strategies of two nodes cost together.
struct choice_edge {
  int first = 0;              ///< A node's number.
  int second = 0;             ///< Another's.
  std::vector<double> costs;  ///< A row for each strategy of the first.
};

/// Costs must be finite and not negative. One that stands for "never" should be at most 10^6 times a good answer's.
struct choice_problem {
  std::vector<choice_node> nodes;     ///< Messages travel best if neighbours are near in this order.
  std::vector<choice_edge> edges;     ///< Two nodes may have several.
  std::optional<std::int64_t> limit;  ///< On the usage at every moment.
};

/// How long to solve, and on what.
struct solver_options {
  /// About how many entries of edges each stream may look at. For the same work and streams, the answer is the same.
  std::int64_t work = 100'000'000;
  std::function<bool()> should_stop;              ///< Asked now and then, also from the streams' threads.
  int streams = 1;                                ///< Independent attempts, of which the best is taken.
  report::job_runner for_each = report::in_turn;  ///< It runs the streams.
  std::vector<int> start;                         ///< An answer to do no worse than, or none.
  double memory_price = 0;                        ///< That of a similar problem's solution, which saves work.
};

/// The best answer that was found.
struct solution {
  std::vector<int> strategies;  ///< One for each node.
  double cost = 0;              ///< Of all nodes and edges.
  std::int64_t peak = 0;        ///< The most usage at any moment.
  bool fits = true;             ///< If not, this is the answer with the least peak.
  double lower_bound = 0;       ///< No answer that fits costs less.
  double memory_price = 0;      ///< What a byte was worth, over all moments.
};

/// It gives an answer however soon it is stopped.
[[nodiscard]] result<solution> solve(const choice_problem& problem, const solver_options& options = {});

}  // namespace tessera::search
