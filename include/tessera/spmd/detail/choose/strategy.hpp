// The ways to run an op on tiles. A *strategy* says which digits split which of the op's factors, and so how each
// operand and result must lie. choose_strategy.hpp picks among them.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

/// One assignment of digits to an op's factors.
struct strategy {
  placement_id assignment{};
  std::span<const placement_id> places;  ///< Of each operand and result. It lives as long as the strategy_table.
  int parallelism = 1;                   ///< How many devices do distinct work.

  friend bool operator==(const strategy& a, const strategy& b) noexcept {
    return a.assignment == b.assignment && std::ranges::equal(a.places, b.places);
  }
};

/// Makes strategies, and remembers them: layers repeat.
class strategy_table {
 public:
  explicit strategy_table(graph& flat) : graph_(flat) {}

  /// The few strategies worth pricing, given where the operands are and where the results are wanted. The first
  /// follows the results.
  std::span<const strategy> candidates(const node& at, std::span<const placement_id> tensors);

  /// The strategy that comes closest to giving one tensor this placement, and splits nothing else.
  strategy following(const node& at, int tensor, placement_id where);

  /// The same, but with one factor whole: the last resort of a lowering.
  strategy without_factor(const node& at, const strategy& chosen, int factor);

  /// For a collective of the source: `chosen` if all that exchange hold the same tiles, or else one that splits
  /// nothing.
  strategy within_groups(const node& at, const strategy& chosen);

  /// The strategy that takes these operands as the partial results that they are, and gives partial results. There is
  /// none unless the op can run on those very tiles.
  std::optional<strategy> passing_unreduced(const node& at, std::span<const int> operands, placement_id partial);

  /// For an op whose factor d is dimension d: `chosen`, but with the operands whole where elements change their index.
  /// Each device then picks out its own tile of the result, and nothing is exchanged.
  strategy spreading(const node& at, const strategy& chosen);

  /// Those that differ least from `now`, and give one tensor this placement as far as they can.
  std::span<const strategy> adapted(const node& at, const strategy& now, int tensor, placement_id where);

  /// Those that have some digits of `now` on another factor, or that split a factor by the digits that it leaves idle.
  std::span<const strategy> rearranged(const node& at, const strategy& now);

  /// The strategy of an assignment.
  /// Requires: the op can run so.
  strategy describe(const node& at, placement_id assignment);

 private:
  pool_range enumerate(const node& at, std::span<const placement_id> tensors);
  void add_assignments(const node& at, std::span<const placement_id> tensors, order_id order,
                       small_vector<placement_id, 12>& assignments);
  pool_range describe_all(const node& at, std::span<const placement> assignments, order_id order);

  graph& graph_;
  memo<pool_range> candidates_;
  short_memo<strategy> followers_;
  memo<pool_range> neighbours_;
  short_memo<std::optional<strategy>> passers_;
  short_memo<strategy> spreaders_;
  memo<bool> groups_agree_;
  pool<strategy> strategy_pool_;
  pool<placement_id> placement_pool_;
  std::vector<placement> views_;
};

}  // namespace tessera::detail
