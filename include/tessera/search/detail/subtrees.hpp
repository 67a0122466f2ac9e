// Improves an answer one random subtree at a time. With all other nodes fixed, dynamic programming gives a subtree's
// best strategies exactly, so a whole chain can change where no single node would gain by it.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <tessera/search/detail/usage.hpp>

namespace tessera::search::detail {

class subtree_descent {
 public:
  subtree_descent(const adjacency& graph, std::uint32_t seed) : graph_(graph), random_(seed), marks_(graph.of.size()) {}

  /// Lowers the cost under the prices, for about so much work. With `limit`, the prices only propose: a change is made
  /// if it costs less without them, and keeps within the limit.
  void improve(answer& chosen, const priced_costs& prices, std::optional<std::int64_t> limit, std::int64_t work);

 private:
  struct member {
    std::size_t node = 0;
    std::size_t parent = 0;
    const neighbour* to_parent = nullptr;
    std::size_t first = 0;  ///< Of its values.
    std::size_t before = 0;
  };

  void grow(std::size_t most);
  /// Returns the work.
  std::int64_t choose(answer& chosen, const priced_costs& prices);
  /// Of the members and their edges, with no prices.
  [[nodiscard]] double cost_of_members(const answer& chosen) const;

  const adjacency& graph_;
  std::mt19937 random_;
  std::vector<std::uint64_t> marks_;  // A node is a member if it has the present mark.
  std::uint64_t mark_ = 0;
  std::vector<member> members_;
  std::vector<member> frontier_;
  std::vector<double> values_;
  std::vector<double> passed_;
};

}  // namespace tessera::search::detail
