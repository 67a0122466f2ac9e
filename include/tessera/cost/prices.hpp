// What communication costs. The planner, halos, the collective rewrites, choices and the report all ask here.
//
// With an interconnect a cost is in seconds. Without one it is in bytes received, plus a price for each collective:
//
//   const cost::prices two_hosts{.per_step = 1000, .along_axes = slow};     slow is {{{2, 8}, 10}}
//   two_hosts.of({.kind = cost::pattern::all_gather, .bytes = 960, .axes = all_16})  ==  1000 + 10 * 960
#pragma once

#include <span>

#include <tessera/cost/interconnect.hpp>
#include <tessera/sharding/detail/axis_sets.hpp>

namespace tessera {

/// The price of the links between devices that differ along `axis`.
struct axis_price {
  digit axis;                 ///< A digit of the device id, such as the one that numbers hosts.
  double price_per_byte = 1;  ///< For each byte received by a collective that crosses the axis.
};

namespace cost {

/// The terms on which communication is priced. It refers to its list and its interconnect.
struct prices {
  double per_byte = 1;                     ///< For each byte that a device receives.
  double per_step = 0;                     ///< For each collective, whatever its size.
  std::span<const axis_price> along_axes;  ///< A collective pays the highest price among the axes that it crosses.
  const interconnect* links = nullptr;     ///< If it is set, it replaces all the above.

  /// The cost of one transfer.
  [[nodiscard]] constexpr double of(const transfer& sent) const {
    if (links != nullptr) return seconds_of(sent, *links);
    double price = per_byte;
    for (const axis_price& slow : along_axes) {
      if (slow.price_per_byte > price && crosses(sent, slow.axis)) price = slow.price_per_byte;
    }
    return (per_step * static_cast<double>(sent.rounds)) + (price * sent.bytes);
  }

  /// Whether a transfer costs the same whichever devices take part.
  [[nodiscard]] constexpr bool is_uniform() const noexcept { return links == nullptr && along_axes.empty(); }

  /// Of one byte on the best link.
  [[nodiscard]] constexpr double of_byte() const noexcept {
    return links != nullptr ? 1 / links->inside.bandwidth : per_byte;
  }

  /// The digits along which links are slower than the best.
  [[nodiscard]] constexpr small_vector<digit, 4> slow_axes(int device_count) const {
    small_vector<digit, 4> found;
    if (links != nullptr) {
      const int size = links->node_size;
      if (device_count > size && device_count % size == 0) found.push_back({device_count / size, size});
      return found;
    }
    for (const axis_price& each : along_axes) {
      if (each.price_per_byte > per_byte) found.push_back(each.axis);
    }
    return found;
  }

 private:
  /// Whether data may pass between devices that differ along `axis`.
  [[nodiscard]] static constexpr bool crosses(const transfer& sent, digit axis) noexcept {
    if (sent.only) return axis.of(sent.only->source) != axis.of(sent.only->target);
    if (!sent.device_order.empty()) return true;
    for (const digit own : sent.axes) {
      if (tessera::detail::overlap(own, axis) || !tessera::detail::on_one_mesh(own, axis)) return true;
    }
    return false;
  }
};

}  // namespace cost
}  // namespace tessera
