// Joins nodes that an edge binds so tightly that they have no more strategies together than one has alone. A choice for
// one of them could not be changed without the other's, which messages and subtrees are slow to learn.
//
//   a: {0, 1, 2}   b: {0, 1}   with all pairs ruled out but (0, 0) and (2, 1)      ->      ab: {(0, 0), (2, 1)}
#pragma once

#include <tessera/search/solver.hpp>

namespace tessera::search::detail {

class contraction {
 public:
  explicit contraction(const choice_problem& given);

  /// An answer to it costs and holds what its expansion does.
  choice_problem problem;

  /// The strategies of the given nodes.
  [[nodiscard]] std::vector<int> expanded(const std::vector<int>& strategies) const;

 private:
  /// A given node, or two groups that were joined.
  struct group {
    std::size_t parent = 0;     ///< Itself, while it has not been joined.
    std::vector<int> strategy;  ///< Its own, for each of the parent's.
  };

  /// The group, with its outermost one as its parent.
  const group& resolved(std::size_t index);
  bool join(const choice_edge& edge, double never);
  void add_nodes(const choice_problem& given);
  void add_edges(const choice_problem& given);

  std::vector<group> groups_;
  std::vector<std::size_t> widths_;   ///< How many strategies each given node has.
  std::vector<std::size_t> node_of_;  ///< In `problem`, for each given node.
};

}  // namespace tessera::search::detail
