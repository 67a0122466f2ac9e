// Chooses a strategy for each node of a graph, so that the costs of nodes and edges are least and memory suffices.
//
//   node 0   costs {1, 4}   holds {8, 2} bytes        edge (0, 1)   {0, 3,      under a limit of 9 bytes the answer
//   node 1   costs {1, 2}   holds {4, 1} bytes                       3, 0}      is {0, 1} or {1, 1}, at a cost of 6
//
// Memory gets a price at the moments where it is short. Under those prices, messages along the edges give an answer
// and a lower bound (detail/messages.hpp), and subtrees are then solved exactly, one at a time (detail/subtrees.hpp).
// Nodes that bind each other are joined first (detail/contract.hpp). A problem with few enough answers has them all
// tried.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include <tessera/report/explain.hpp>
#include <tessera/support/result.hpp>

namespace tessera::search {

/// Memory that a node holds for a time.
struct holding {
  int first = 0;                    ///< The moment at which it starts, from 0.
  int end = 0;                      ///< That after its last. It may be `first`, for none.
  std::vector<std::int64_t> bytes;  ///< One for each strategy.
};

/// Something to choose for.
struct choice_node {
  std::vector<double> costs;      ///< One for each strategy.
  std::vector<holding> holdings;  ///< They add up where they overlap.
};

/// What the strategies of two nodes cost together.
struct choice_edge {
  int first = 0;              ///< A node's number.
  int second = 0;             ///< Another's.
  std::vector<double> costs;  ///< A row for each strategy of the first.
};

/// Costs must be finite and not negative.
struct choice_problem {
  std::vector<choice_node> nodes;     ///< Messages travel best if neighbours are near in this order.
  std::vector<choice_edge> edges;     ///< Two nodes may have several.
  std::optional<std::int64_t> limit;  ///< On the usage at every moment.
  /// A pair that costs this much is ruled out, unless a start is given. It should be at most 10^6 times a good answer's
  /// cost, or rounding loses the others.
  double never = std::numeric_limits<double>::infinity();
};

/// How long to solve, and on what.
struct solver_options {
  /// About how many entries of edges each stream may look at. For the same work and streams, the answer is the same.
  std::int64_t work = 100'000'000;
  std::function<bool()> should_stop;              ///< Asked now and then, also from the streams' threads.
  int streams = 1;                                ///< Independent attempts, of which the best is taken.
  report::job_runner for_each = report::in_turn;  ///< It runs the streams.
  std::vector<int> start;                         ///< An answer to do no worse than, or none.
};

/// The best answer that was found.
struct solution {
  std::vector<int> strategies;  ///< One for each node.
  double cost = 0;              ///< Of all nodes and edges.
  std::int64_t peak = 0;        ///< The most usage at any moment.
  bool fits = true;             ///< If not, this is the answer with the least peak.
  double lower_bound = 0;       ///< No answer that fits costs less.
};

/// It gives an answer however soon it is stopped.
[[nodiscard]] result<solution> solve(const choice_problem& problem, const solver_options& options = {});

}  // namespace tessera::search
