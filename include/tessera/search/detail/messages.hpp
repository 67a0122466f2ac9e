// Sequential tree-reweighted message passing (Kolmogorov, 2006).
//
// A message along an edge tells a node what each of its strategies would cost the graph beyond that edge. One sweep to
// the last node and back is exact on a chain. On any graph, the sweeps raise a lower bound.
#pragma once

#include <span>
#include <vector>

#include <tessera/search/detail/neighbours.hpp>

namespace tessera::search::detail {

/// `prices` has, for each node, that of a byte that it holds. The messages last when the prices change.
class messages {
 public:
  explicit messages(const adjacency& graph);

  /// Returns a lower bound on the cost under these prices.
  double sweep(const priced_costs& prices);

  /// Each node in turn takes what is best beside the nodes before it, and the messages of those after.
  [[nodiscard]] answer decide(const priced_costs& prices);

 private:
  /// That which the node at this side of an edge has received.
  [[nodiscard]] std::span<double> received(std::size_t side) noexcept {
    return std::span(values_).subspan(starts_[side], starts_[side + 1] - starts_[side]);
  }

  double send(std::size_t node, std::span<const double> costs, bool forwards);

  const adjacency& graph_;
  std::vector<std::size_t> starts_;
  std::vector<double> values_;
  std::vector<double> belief_;
  std::vector<double> share_;
};

}  // namespace tessera::search::detail
