// Reshards that move whole tiles by collective-permute, planned on tile counts alone.
//
// A collective-permute joins any two placements that have the same tile counts, whatever their meshes. So both ends
// are split further until they have equally many tiles, and all-to-alls then move factors between dimensions:
//
//   [16,1] --slice--> [16,2] --all-to-all--> [2,16] --permute--> [2,16] --all-gather--> [2,4]
//
// No buffer outgrows the smaller of the two tiles on the way. One all-to-all suffices unless some dimension has two
// counts of which neither divides the other: [2,3] goes to [3,2] by way of [1,6].
#pragma once

#include <cstdint>
#include <optional>

#include <tessera/reshard/detail/plan_builder.hpp>
#include <tessera/reshard/detail/route_writer.hpp>
#include <tessera/reshard/detail/temporary_split.hpp>
#include <tessera/sharding/detail/axis_sets.hpp>
#include <tessera/sharding/placement.hpp>

namespace tessera::detail {

class permuting_route {
  // Above its callers, or clang cannot use it in their constant evaluation.
  template <class Middle>
  constexpr void between_ends(route_writer& writer, Middle middle) const {
    if (problem_.to_reduce.empty() && first_ == counts_of(problem_.from) && last_ == counts_of(problem_.to)) {
      middle(problem_.from, problem_.to);
      writer.align_for_target(problem_.to);
      return;
    }
    const placement first = *recounted(problem_.from, first_, problem_.to_reduce);
    const placement last = *recounted(problem_.to, last_);
    writer.follow(direct(problem_.from, first, problem_.to_reduce), problem_.from, first);
    middle(first, last);
    writer.align_for_target(last);
    writer.follow(direct(last, problem_.to), last, problem_.to);
  }

 public:
  constexpr explicit permuting_route(const reshard_problem& problem)
      : problem_(problem), untouched_(problem.untouched_axes()) {
    const tile_counts source = counts_of(problem.from);
    const tile_counts target = counts_of(problem.to);
    const auto source_tiles = static_cast<int>(product(source));
    int lacking = 1;
    for (int dim = 0; dim < rank(); ++dim) lacking *= excess(target[dim], source[dim]);
    const int idle = untouched_.device_count() / index_count(untouched_.used_axes()) / source_tiles;
    const int sliced = gcd(lacking, idle);
    first_ = grown(source, target, sliced);
    last_ = grown(target, source, source_tiles * sliced / static_cast<int>(product(target)));
    spare_ = idle / sliced;
    spare_unreduced_ = excess(index_count(problem.to_reduce), sliced);
  }

  /// Whether a temporary split might pay. Around a lone permute, the all-gather takes back all the bytes that it saves.
  [[nodiscard]] constexpr bool may_split_temporarily(const reshard_problem& problem,
                                                     temporary_split what) const noexcept {
    if (what == temporary_split::unreduced) return spare_unreduced_ > 1;
    return spare_ > spare_unreduced_ && (first_ != last_ || !problem.to_reduce.empty());
  }

  /// Adds the temporary splits that fit, and says whether there were any.
  constexpr bool split_temporarily(const reshard_problem& problem, temporary_split what) {
    extents room = problem.source_tile;
    for (int dim = 0; dim < rank(); ++dim) {
      room[dim] /= first_[dim] / problem.from.tile_count(dim);
      room[dim] /= excess(last_[dim], first_[dim]);
    }
    const tile_counts ways = spread_over(room, what == temporary_split::all ? spare_ : spare_unreduced_);
    for (int dim = 0; dim < rank(); ++dim) {
      first_[dim] *= ways[dim];
      last_[dim] *= ways[dim];
    }
    return product(ways) > 1;
  }

  constexpr void add_steps(route_writer& writer) const {
    between_ends(writer, [&](const placement& first, const placement& last) { exchange(writer, first, last); });
  }

  /// Whether no tile overlaps so many others that add_overlap_steps would take more than about `rounds`.
  [[nodiscard]] constexpr bool has_few_overlaps(int rounds) const noexcept {
    for (int dim = 0; dim < rank() && rounds > 0; ++dim) {
      rounds /= first_[dim] > last_[dim] ? ceil_div(first_[dim], last_[dim]) : ceil_div(last_[dim], first_[dim]);
    }
    return rounds > 0 && first_ != last_;
  }

  /// The same ends, but with no all-to-all between them: tiles send their overlaps directly.
  constexpr void add_overlap_steps(route_writer& writer) const {
    between_ends(writer, [&](const placement& first, const placement& last) { writer.permute_tiles(first, last); });
  }

 private:
  /// The factors of `count` that `other` lacks.
  [[nodiscard]] static constexpr int excess(int count, int other) noexcept { return count / gcd(count, other); }

  [[nodiscard]] constexpr int rank() const noexcept { return problem_.source_tile.size(); }

  [[nodiscard]] constexpr tile_counts counts_of(const placement& where) const {
    tile_counts counts(rank(), 1);
    for (int dim = 0; dim < where.min_rank(); ++dim) counts[dim] = where.tile_count(dim);
    return counts;
  }

  /// `counts` with `factor` times as many tiles, by factors that `goal` has.
  [[nodiscard]] static constexpr tile_counts grown(tile_counts counts, const tile_counts& goal, int factor) {
    // First where neither count divides the other, since that would take two all-to-alls.
    for (const bool only_indivisible : {true, false}) {
      for (int dim = 0; dim < counts.size() && factor > 1; ++dim) {
        if (only_indivisible && goal[dim] % counts[dim] == 0) continue;
        const int ways = gcd(excess(goal[dim], counts[dim]), factor);
        counts[dim] *= ways;
        factor /= ways;
      }
    }
    return counts;
  }

  /// The counts after one all-to-all towards `goal`. In it a dimension gives factors or takes them, never both.
  [[nodiscard]] static constexpr tile_counts after_all_to_all(const tile_counts& start, const tile_counts& goal) {
    tile_counts counts = start;
    for (int from_dim = 0; from_dim < counts.size(); ++from_dim) {
      if (counts[from_dim] > start[from_dim]) continue;
      int surplus = excess(counts[from_dim], goal[from_dim]);
      for (int to_dim = 0; to_dim < counts.size() && surplus > 1; ++to_dim) {
        if (to_dim == from_dim || counts[to_dim] < start[to_dim]) continue;
        const int moved = gcd(surplus, excess(goal[to_dim], counts[to_dim]));
        counts[from_dim] /= moved;
        counts[to_dim] *= moved;
        surplus /= moved;
      }
    }
    return counts;
  }

  /// A placement with `counts` that has a direct route to and from `base`. Dimensions grow by the digits of `pool`,
  /// then those that others give up, then replicated ones. There is none if a list of digits cannot be cut where a
  /// dimension shrinks, as (3:1)(2:3) cannot after 2 tiles.
  /// Requires: each count divides that of `base`, or is a multiple of it.
  [[nodiscard]] constexpr std::optional<placement> recounted(const placement& base, const tile_counts& counts,
                                                             axis_span first_choice = {}) const {
    short_axis_list pool(first_choice);
    std::optional<placement> result = untouched_;
    tile_counts missing = counts;
    for (int dim = 0; dim < base.min_rank(); ++dim) {
      for (const digit axis : base.axes(dim)) {
        const int kept = gcd(missing[dim], axis.size);
        if (kept != axis.size && kept != missing[dim]) return std::nullopt;
        result->split(dim, major_part(axis, kept));
        missing[dim] /= kept;
        if (kept != axis.size) pool.push_back(after_major_part(axis, kept));
      }
    }
    const std::int64_t needed = product(missing);
    if (index_count(pool) % needed != 0) {
      for (const digit axis : base.replicated_axes()) pool.push_back(axis);
    }
    for (int dim = 0; dim < rank(); ++dim) draw_axes(pool, missing[dim], [&](digit axis) { result->split(dim, axis); });
    return result;
  }

  [[nodiscard]] constexpr direct_route direct(const placement& from, const placement& to,
                                              axis_span to_reduce = {}) const {
    return {from, to, to_reduce, problem_.options.collectives};
  }

  /// Joins two placements with equally many tiles. Each all-to-all puts a prime factor in its final dimension, so this
  /// recurses at most twice for each prime factor of the device count.
  constexpr void exchange(route_writer& writer, const placement& from, const placement& to) const {
    const tile_counts source = counts_of(from);
    const tile_counts target = counts_of(to);
    if (source == target) {
      writer.permute_tiles(from, to);
      return;
    }
    bool prefixes = true;
    for (int dim = 0; prefixes && dim < rank(); ++dim) prefixes = either_is_prefix(from.axes(dim), to.axes(dim));
    if (prefixes) {
      if (const direct_route whole = direct(from, to); !whole.is_blocked()) {
        writer.follow(whole, from, to);
        writer.permute_tiles(to, to);
        return;
      }
    }
    const tile_counts next = after_all_to_all(source, target);
    if (const std::optional<placement> ahead = recounted(from, next)) {
      writer.follow(direct(from, *ahead), from, *ahead);
      exchange(writer, *ahead, to);
    } else if (const std::optional<placement> behind = recounted(to, after_all_to_all(target, source))) {
      exchange(writer, from, *behind);
      writer.follow(direct(*behind, to), *behind, to);
    } else {
      tile_counts kept = source;
      for (int dim = 0; dim < rank(); ++dim) kept[dim] = gcd(source[dim], next[dim]);
      const placement reordered = *recounted(*recounted(untouched_, kept), source);
      writer.permute_tiles(from, reordered);
      exchange(writer, reordered, to);
    }
  }

  const reshard_problem& problem_;
  placement untouched_;
  tile_counts first_;  // After the slices and reductions.
  tile_counts last_;   // Before the all-gather.
  int spare_ = 1;      // Copies of each tile in between, which a temporary split can use.
  int spare_unreduced_ = 1;
};

}  // namespace tessera::detail
