// A request for a reshard, checked and measured.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <tessera/reshard/options.hpp>
#include <tessera/sharding/detail/axis_sets.hpp>
#include <tessera/sharding/detail/whole_axes.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/support/checked.hpp>
#include <tessera/support/result.hpp>
#include <tessera/tiles/int_span.hpp>

namespace tessera::detail {

/// Leaves room to add up the bytes of the longest plan in 64 bits.
inline constexpr std::int64_t max_reshard_bytes = std::int64_t{1} << 55;

/// Tables of devices and of overlaps take memory by the device count.
inline constexpr int max_listed_devices = 1 << 24;

struct reshard_problem {
  const extents& sizes;
  int element_bytes;
  const placement& from;
  const placement& to;
  const reshard_options& options;
  int_span source_order;  // Not std::span, with which nvcc finds this no literal type.
  int_span target_order;
  std::optional<int> source_holder;  ///< If set, `from` is unreduced along all devices, and only this one counts.
  short_axis_list unfilled;          ///< Unreduced digits of `from` along which only the first device counts.

  bool orders_differ = false;
  bool is_uneven = false;  ///< Whether some dimension is padded differently on the two sides.
  extents source_tile;
  extents target_tile;
  std::int64_t source_bytes = 0;
  std::int64_t target_bytes = 0;
  short_axis_list to_reduce;  ///< Unreduced in `from` and not in `to`.

  /// Fills in the members from `orders_differ` on.
  constexpr result<void> measure() {
    TESSERA_TRY(check_orders());
    TESSERA_TRY(check_placements(sizes.size()));
    TESSERA_TRY(check_options());
    TESSERA_TRY(find_axes_to_reduce());
    if (orders_differ && !options.collectives.collective_permute && !to.unreduced_axes().empty()) {
      return unsupported("keeping partial results while the devices change their order, without collective-permute");
    }
    return measure_tiles();
  }

  /// The size that no buffer should pass. Padding may need some more than the larger tile.
  [[nodiscard]] constexpr std::int64_t buffer_limit() const noexcept {
    const std::int64_t larger = source_bytes > target_bytes ? source_bytes : target_bytes;
    return is_uneven ? larger + (larger / 2) : larger;
  }

  [[nodiscard]] constexpr bool has_common_mesh() const noexcept {
    for (const digit a : from.used_axes()) {
      for (const digit b : to.used_axes()) {
        if (!on_one_mesh(a, b)) return false;
      }
    }
    return !orders_differ;
  }

  /// The digits along which links are slower than the best.
  [[nodiscard]] constexpr small_vector<digit, 4> slow_axes() const {
    return options.prices().slow_axes(from.device_count());
  }

  /// The digits that no step touches, manual or unreduced on both sides, as a placement that splits nothing.
  [[nodiscard]] constexpr placement untouched_axes() const noexcept {
    placement untouched(to.device_count());
    for (const digit axis : to.manual_axes()) untouched.add_manual(axis);
    for (const digit axis : to.unreduced_axes()) untouched.add_unreduced(axis);
    return untouched;
  }

 private:
  constexpr result<void> check_orders() {
    if (source_order.empty() && target_order.empty()) return {};
    const auto count = static_cast<std::size_t>(from.device_count());
    for (const int_span order : {source_order, target_order}) {
      std::vector<char> seen(count, 0);
      bool lists_all = order.empty() || order.size() == from.device_count();
      for (const int device : order) {
        lists_all =
            lists_all && static_cast<std::size_t>(device) < count && seen[static_cast<std::size_t>(device)]++ == 0;
      }
      if (!lists_all) return invalid_input("an order of devices must list each of 0 to ", count - 1, " once");
    }
    for (std::size_t place = 0; place < count; ++place) {
      const int source = source_order.empty() ? static_cast<int>(place) : source_order[static_cast<int>(place)];
      orders_differ = orders_differ || source != (target_order.empty() ? static_cast<int>(place)
                                                                       : target_order[static_cast<int>(place)]);
    }
    return {};
  }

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

  constexpr result<void> check_options() const {
    bool sound = options.price_per_byte >= 0 && options.price_per_step >= 0;  // False for NaN too.
    for (const auto& [axis, price] : options.axis_prices) {
      if (axis.size < 1 || axis.stride < 1 || from.device_count() % (std::int64_t{axis.size} * axis.stride) != 0) {
        return invalid_input("the priced axis ", axis, " is no axis of ", from.device_count(), " devices");
      }
      sound = sound && price >= 0;
    }
    if (options.links) TESSERA_TRY(check_valid(*options.links));
    if (!options.mesh_axes.empty()) TESSERA_TRY(check_mesh_axes(options.mesh_axes, from.device_count()));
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

  constexpr result<void> measure_tiles() {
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
      if (sizes[dim] > max_reshard_bytes) return too_large();
      // Padding that is the same on both sides travels as elements do.
      const std::int64_t source_padded = source_tile[dim] * source_count;
      const std::int64_t target_padded = target_tile[dim] * target_count;
      const std::int64_t padded = source_padded > target_padded ? source_padded : target_padded;
      is_uneven = is_uneven || source_padded != target_padded;
      array_bytes = checked_multiply(array_bytes, padded).value_or(max_reshard_bytes + 1);
      if (array_bytes > max_reshard_bytes) return too_large();
    }
    if (is_uneven && from.device_count() > max_listed_devices) {
      return unsupported("resharding uneven tiles on more than ", max_listed_devices, " devices");
    }
    source_bytes = product(source_tile) * element_bytes;
    target_bytes = product(target_tile) * element_bytes;
    return {};
  }

  constexpr error too_large() const {
    return unsupported("resharding an array of [", joined(sizes), "], which has more than 2^55 bytes");
  }
};

}  // namespace tessera::detail
