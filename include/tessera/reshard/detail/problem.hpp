// A request for a reshard, checked and measured.
#pragma once

#include <cstdint>

#include <tessera/reshard/detail/axis_sets.hpp>
#include <tessera/reshard/options.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/support/checked.hpp>
#include <tessera/support/result.hpp>

namespace tessera::detail {

/// Leaves room to add up the bytes of the longest plan in 64 bits.
inline constexpr std::int64_t max_reshard_bytes = std::int64_t{1} << 55;

struct reshard_problem {
  const placement& from;
  const placement& to;
  const reshard_options& options;
  extents source_tile;
  extents target_tile;
  std::int64_t source_bytes = 0;
  std::int64_t target_bytes = 0;
  short_axis_list to_reduce;  ///< Unreduced in `from` and not in `to`.

  /// Fills in all but the first three members.
  constexpr result<void> measure(const extents& sizes, int element_bytes) {
    TESSERA_TRY(check_placements(sizes.size()));
    TESSERA_TRY(check_prices());
    TESSERA_TRY(find_axes_to_reduce());
    return measure_tiles(sizes, element_bytes);
  }

  /// The digits that no step touches, manual or unreduced on both sides, as a placement that splits nothing.
  [[nodiscard]] constexpr placement untouched_axes() const noexcept {
    placement frame(to.device_count());
    for (const digit axis : to.manual_axes()) frame.add_manual(axis);
    for (const digit axis : to.unreduced_axes()) frame.add_unreduced(axis);
    return frame;
  }

 private:
  constexpr result<void> check_placements(int rank) const {
    if (from.device_count() != to.device_count()) {
      return invalid_input("the source sharding names ", from.device_count(), " devices but the target ",
                           to.device_count());
    }
    for (const placement* side : {&from, &to}) {
      if (side->min_rank() <= rank) continue;
      return invalid_input("the ", side == &from ? "source" : "target", " sharding splits dimension ",
                           side->min_rank() - 1, " of an array of rank ", rank);
    }
    if (!same_axes(from.manual_axes(), to.manual_axes())) {
      return invalid_input("the manual axes differ between the source (", from, ") and the target (", to, ")")
          .with_note("devices along a manual axis hold unrelated arrays, so a reshard cannot change those axes");
    }
    return {};
  }

  constexpr result<void> check_prices() const {
    bool sound = options.price_per_byte >= 0 && options.price_per_step >= 0;  // False for NaN too.
    for (const auto& [axis, price] : options.axis_prices) {
      if (axis.size < 1 || axis.stride < 1 || from.device_count() % (std::int64_t{axis.size} * axis.stride) != 0) {
        return invalid_input("the priced axis ", axis, " is no axis of ", from.device_count(), " devices");
      }
      sound = sound && price >= 0;
    }
    if (!sound) return invalid_input("a price of communication is negative or not a number");
    return {};
  }

  constexpr result<void> find_axes_to_reduce() {
    for (const digit axis : from.unreduced_axes()) to_reduce.push_back(axis);
    for (const digit kept : to.unreduced_axes()) {
      bool found = false;
      for (const digit axis : to_reduce) found = found || (covers(axis, kept) && on_one_mesh(axis, kept));
      if (!found) return unsupported("the target is unreduced along ", kept, " and the source is not");
      remove_axis(to_reduce, kept);
    }
    return {};
  }

  constexpr result<void> measure_tiles(const extents& sizes, int element_bytes) {
    if (element_bytes < 1) return invalid_input("an element cannot have ", element_bytes, " bytes");
    source_tile = sizes;
    target_tile = sizes;
    for (const std::int64_t size : sizes) {
      if (size < 0) return invalid_input("a dimension cannot have the size ", size);
    }
    const bool empty = sizes.contains(0);
    std::int64_t array_bytes = empty ? 0 : element_bytes;
    for (int dim = 0; dim < sizes.size(); ++dim) {
      const int source_count = from.tile_count(dim);
      const int target_count = to.tile_count(dim);
      if (source_count > 1) source_tile[dim] = ceil_div(sizes[dim], source_count);
      if (target_count > 1) target_tile[dim] = ceil_div(sizes[dim], target_count);
      if (empty) continue;
      if (sizes[dim] > max_reshard_bytes) return too_large(sizes);
      // Padding that is the same on both sides travels as elements do.
      const std::int64_t padded = source_tile[dim] * source_count;
      if (padded != target_tile[dim] * target_count) {
        return unsupported("resharding dimension ", dim, " of size ", sizes[dim], " from ", source_count, " to ",
                           target_count, " uneven tiles");
      }
      array_bytes = checked_multiply(array_bytes, padded).value_or(max_reshard_bytes + 1);
      if (array_bytes > max_reshard_bytes) return too_large(sizes);
    }
    source_bytes = product(source_tile) * element_bytes;
    target_bytes = product(target_tile) * element_bytes;
    return {};
  }

  static constexpr error too_large(const extents& sizes) {
    return unsupported("resharding an array of [", joined(sizes), "], which has more than 2^55 bytes");
  }
};

}  // namespace tessera::detail
