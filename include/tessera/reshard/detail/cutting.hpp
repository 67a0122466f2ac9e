// Where the tiles of one dimension lie when it does not divide evenly.
//
// A device can split its tile without asking anyone, but 10 elements cut in 2 and each half in 2 again (3 2 3 2) are
// not 10 elements cut in 4 (3 3 3 1). So a cutting has levels, and a plan mends the difference once, at its end.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include <tessera/reshard/overlap.hpp>
#include <tessera/support/checked.hpp>
#include <tessera/support/inline_vector.hpp>

namespace tessera::detail {

class cutting {
 public:
  struct interval {
    int tile = 0;
    std::int64_t start = 0;
    std::int64_t end = 0;
  };

  constexpr cutting() noexcept = default;
  constexpr cutting(std::int64_t size, int count) noexcept : size_(size) { split(count); }

  [[nodiscard]] constexpr std::int64_t tile_size() const noexcept {
    return levels_.empty() ? size_ : levels_.back().pitch;
  }

  [[nodiscard]] constexpr int tile_count() const noexcept {
    int count = 1;
    for (const level cut : levels_) count *= cut.count;
    return count;
  }

  /// Whether tiles can be split or joined to make `count` of them with no gap of padding inside any.
  /// Requires: one of `count` and tile_count() divides the other.
  [[nodiscard]] constexpr bool can_become(int count) const noexcept {
    if (count >= tile_count()) return count == tile_count() || !levels_.full();
    return levels_.back().count % (tile_count() / count) == 0;
  }

  constexpr void split(int ways) noexcept {
    if (ways == 1) return;
    const std::int64_t pitch = ceil_div(tile_size(), ways);
    if (!levels_.empty() && pitch * ways == tile_size()) {
      levels_.back() = {levels_.back().count * ways, pitch};
    } else {
      levels_.push_back({ways, pitch});
    }
  }

  constexpr void join(int ways) noexcept {
    if (ways == 1) return;
    levels_.back() = {levels_.back().count / ways, levels_.back().pitch * ways};
    if (levels_.back().count == 1) levels_.pop_back();
  }

  /// Those that hold an element, in order.
  [[nodiscard]] constexpr std::vector<interval> tiles() const {
    std::vector<interval> coarse{{0, 0, size_}};
    for (const auto [count, pitch] : levels_) {
      std::vector<interval> fine;
      for (const auto [tile, start, end] : coarse) {
        int index = tile * count;
        for (std::int64_t at = start; at < end; at += pitch)
          fine.push_back({index++, at, at + pitch < end ? at + pitch : end});
      }
      coarse = std::move(fine);
    }
    return coarse;
  }

  friend constexpr bool operator==(const cutting&, const cutting&) = default;

 private:
  struct level {
    int count = 0;
    std::int64_t pitch = 0;

    friend constexpr bool operator==(level, level) = default;
  };

  std::int64_t size_ = 0;
  inline_vector<level, 4> levels_;
};

/// Sorts overlaps into turns. Every device of a turn moves as much as the longest, so the sum of those should be small.
class turn_scheduler {
 public:
  constexpr turn_scheduler(const cutting& source, const cutting& target) {
    const std::vector<cutting::interval> sources = source.tiles();
    const std::vector<cutting::interval> targets = target.tiles();
    int sent = 0;
    int received = 0;
    for (std::size_t from = 0, to = 0; from < sources.size();) {
      const cutting::interval a = sources[from];
      const cutting::interval b = targets[to];
      const std::int64_t start = a.start > b.start ? a.start : b.start;
      const std::int64_t end = a.end < b.end ? a.end : b.end;
      overlaps_.push_back({a.tile, b.tile, start - a.start, start - b.start, end - start});
      diagonals_.push_back(static_cast<std::int64_t>(to) - static_cast<std::int64_t>(from));
      if (++sent > degree_) degree_ = sent;
      if (++received > degree_) degree_ = received;
      if (a.end == end) sent = 0;
      if (b.end == end) received = 0;
      from += a.end == end ? 1 : 0;
      to += b.end == end ? 1 : 0;
    }
  }

  /// As few turns as any tile has partners.
  [[nodiscard]] constexpr std::vector<overlap_turn> fewest() const {
    std::vector<int> turn_of;
    turn_of.reserve(diagonals_.size());
    for (const std::int64_t diagonal : diagonals_) {
      turn_of.push_back(static_cast<int>(((diagonal % degree_) + degree_) % degree_));
    }
    return collect(turn_of);
  }

  /// The long overlaps share the first turn, which leaves later ones short, but may take a turn or two more.
  [[nodiscard]] constexpr std::vector<overlap_turn> shortest() const {
    std::vector<int> turn_of(overlaps_.size(), unplaced);
    std::int64_t longest = 0;
    for (const tile_overlap& each : overlaps_) longest = each.length > longest ? each.length : longest;
    constexpr int classes = 16;  // Of length. Finer sorting gains nothing that matters.
    for (int size_class = classes; size_class-- > 0;) {
      for (std::size_t index = 0; index < overlaps_.size(); ++index) {
        if (turn_of[index] != unplaced || overlaps_[index].length * classes <= longest * size_class) continue;
        int turn = 0;
        while (is_taken(turn_of, index, turn)) ++turn;
        turn_of[index] = turn;
      }
    }
    return collect(turn_of);
  }

 private:
  static constexpr int unplaced = std::numeric_limits<int>::max();

  /// Overlaps that share a tile are neighbours in the list.
  [[nodiscard]] constexpr bool is_taken(const std::vector<int>& turn_of, std::size_t index, int turn) const noexcept {
    const auto shares_tile = [&](std::size_t other) {
      return overlaps_[other].source_tile == overlaps_[index].source_tile ||
             overlaps_[other].target_tile == overlaps_[index].target_tile;
    };
    for (std::size_t other = index; other > 0 && shares_tile(other - 1); --other) {
      if (turn_of[other - 1] == turn) return true;
    }
    for (std::size_t other = index + 1; other < overlaps_.size() && shares_tile(other); ++other) {
      if (turn_of[other] == turn) return true;
    }
    return false;
  }

  [[nodiscard]] constexpr std::vector<overlap_turn> collect(const std::vector<int>& turn_of) const {
    std::vector<overlap_turn> turns;
    for (std::size_t index = 0; index < overlaps_.size(); ++index) {
      const auto number = static_cast<std::size_t>(turn_of[index]);
      if (number >= turns.size()) turns.resize(number + 1);
      const tile_overlap& each = overlaps_[index];
      turns[number].overlaps.push_back(each);
      if (each.length > turns[number].length) turns[number].length = each.length;
      turns[number].is_diagonal = turns[number].is_diagonal && each.source_tile == each.target_tile;
    }
    return turns;
  }

  std::vector<tile_overlap> overlaps_;
  std::vector<std::int64_t> diagonals_;  // Those of one tile's overlaps are consecutive numbers.
  int degree_ = 1;
};

}  // namespace tessera::detail
