// The memory that an answer holds at each moment, kept so that a change and the new peak take logarithmic time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include <tessera/search/detail/neighbours.hpp>

namespace tessera::search::detail {

class usage {
 public:
  usage(const choice_problem& problem, const answer& chosen) {
    int end = 1;
    for (const choice_node& node : problem.nodes) {
      for (const holding& each : node.holdings) end = std::max(end, each.end);
    }
    leaves_ = std::bit_ceil(static_cast<std::size_t>(end) + 1);
    tree_.resize(2 * leaves_);
    for (std::size_t index = 0; const choice_node& node : problem.nodes) {
      for (const auto& [first, last, bytes] : node.holdings) {
        leaf(first).sum += bytes[chosen[index]];
        leaf(last).sum -= bytes[chosen[index]];
      }
      ++index;
    }
    for (std::size_t at = tree_.size(); at-- > 1;) join(at);
  }

  void change(const choice_node& node, std::size_t from, std::size_t to) {
    if (from == to) return;
    for (const auto& [first, end, bytes] : node.holdings) {
      if (bytes[from] == bytes[to]) continue;
      add(first, bytes[to] - bytes[from]);
      add(end, bytes[from] - bytes[to]);
    }
  }

  [[nodiscard]] std::int64_t peak() const noexcept { return tree_[1].most; }

  [[nodiscard]] std::vector<std::int64_t> by_moment() const {
    std::vector<std::int64_t> held(leaves_);
    for (std::size_t at = 0; at < leaves_; ++at) held[at] = (at == 0 ? 0 : held[at - 1]) + tree_[leaves_ + at].sum;
    return held;
  }

 private:
  /// Of the changes in a run of moments.
  struct run {
    std::int64_t sum = 0;
    std::int64_t most = 0;  ///< Of any prefix.
  };

  run& leaf(int moment) { return tree_[leaves_ + static_cast<std::size_t>(moment)]; }

  void join(std::size_t at) {
    if (at >= leaves_) {
      tree_[at].most = tree_[at].sum;
    } else {
      const run& early = tree_[2 * at];
      const run& late = tree_[(2 * at) + 1];
      tree_[at] = {early.sum + late.sum, std::max(early.most, early.sum + late.most)};
    }
  }

  void add(int moment, std::int64_t bytes) {
    leaf(moment).sum += bytes;
    for (std::size_t at = leaves_ + static_cast<std::size_t>(moment); at > 0; at /= 2) join(at);
  }

  std::size_t leaves_ = 0;
  std::vector<run> tree_;
};

}  // namespace tessera::search::detail
