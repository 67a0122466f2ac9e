// A problem's edges as each node sees them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include <tessera/search/solver.hpp>
#include <tessera/support/small_vector.hpp>

namespace tessera::search::detail {

struct neighbour {
  std::size_t node = 0;
  std::size_t side = 0;  ///< Twice the edge's number, plus 1 if it is seen from its second node.
  const double* costs = nullptr;
  std::size_t own_stride = 0;
  std::size_t other_stride = 0;

  [[nodiscard]] double cost(std::size_t own, std::size_t other) const noexcept {
    return costs[(own * own_stride) + (other * other_stride)];
  }

  /// Sets out[other] to the least of given[own] + cost(own, other).
  void pass(std::span<const double> given, std::span<double> out) const noexcept {
    if (other_stride == 1) {
      std::ranges::fill(out, std::numeric_limits<double>::infinity());
      for (std::size_t own = 0; own < given.size(); ++own) {
        const double* const row = costs + (own * own_stride);
        for (std::size_t other = 0; other < out.size(); ++other)
          out[other] = std::min(out[other], given[own] + row[other]);
      }
      return;
    }
    for (std::size_t other = 0; other < out.size(); ++other) {
      const double* const row = costs + (other * other_stride);
      double least = std::numeric_limits<double>::infinity();
      for (std::size_t own = 0; own < given.size(); ++own) least = std::min(least, given[own] + row[own]);
      out[other] = least;
    }
  }
};

/// It refers to the problem.
struct adjacency {
  explicit adjacency(const choice_problem& given) : problem(given), of(given.nodes.size()) {
    for (std::size_t side = 0; const choice_edge& edge : given.edges) {
      const auto first = static_cast<std::size_t>(edge.first);
      const auto second = static_cast<std::size_t>(edge.second);
      of[first].push_back({second, side++, edge.costs.data(), count(second), 1});
      of[second].push_back({first, side++, edge.costs.data(), 1, count(second)});
      entries += std::ssize(edge.costs);
    }
    entries += std::ssize(given.nodes);
  }

  [[nodiscard]] std::size_t count(std::size_t node) const noexcept { return problem.nodes[node].costs.size(); }

  const choice_problem& problem;
  std::vector<small_vector<neighbour, 3>> of;
  std::int64_t entries = 0;
};

/// For each node, the cost of each strategy with the price of the memory that it holds.
using priced_costs = std::vector<std::vector<double>>;

/// A strategy for each node.
using answer = std::vector<std::size_t>;

}  // namespace tessera::search::detail
