// A cluster, for choosing by time: the rates of one device, and the links between devices.
//
//   const cost::machine cluster = *cost::built_in_machine("h100");        from built_in_machines.hpp
//   cluster.seconds_of({.flops = 2e12, .type = "bf16", .bytes = 1e9})     the longer of its arithmetic and its traffic
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tessera/cost/interconnect.hpp>
#include <tessera/support/result.hpp>

namespace tessera::cost {

/// What one device does for one op.
struct work {
  double flops = 0;               ///< Of a product: two for each multiply-add.
  std::string_view type;          ///< Of that product's operands, as HLO spells it.
  double bytes = 0;               ///< That it reads from memory and writes there.
  std::int64_t head_size = 0;     ///< If it is a fused attention kernel.
  bool needs_all_digits = false;  ///< Whether it is a product of f32 that may not round its factors.
};

/// The speed of products of one element type.
struct flop_rate {
  std::string type;       ///< As HLO spells it.
  double per_second = 0;  ///< On one device.
  double peak = 0;        ///< What its maker states, if that is more.
  curve small_ops;        ///< How products approach that rate.
};

/// Rates are for one device, and are those that large ops reach.
struct machine {
  std::string name;                          ///< For reports.
  std::vector<flop_rate> flops;              ///< It must have f32, whose rate stands for all types that it lacks.
  std::optional<std::int64_t> memory_bytes;  ///< What a device can hold.
  double memory_bandwidth = 0;               ///< In bytes a second.
  interconnect links;                        ///< Between the devices.
  curve other_ops;                           ///< How ops that are no products approach the rate of memory.
  std::optional<double> host_bandwidth;      ///< To the host's memory, in bytes a second each way.
  bool overlaps = true;                      ///< Whether a device can compute while it communicates.
  double attention_share = 1;                ///< Of the rate of products, that which fused attention reaches.
  int matrix_width = 1;                      ///< Attention heads are padded to a multiple of this.
  double all_digits_share = 1;               ///< Of the rate of f32, that of products with the highest precision.

  /// The rate for operands of this type, or else that for f32.
  /// Requires: there is a rate for f32.
  [[nodiscard]] const flop_rate& products_of(std::string_view type) const noexcept {
    const flop_rate* found = flops.data();
    for (const flop_rate& each : flops) {
      if (each.type == type) return each;
      if (each.type == "f32") found = &each;
    }
    return *found;
  }

  /// Arithmetic and memory traffic overlap, so the longer counts.
  [[nodiscard]] double seconds_of(const work& done) const noexcept {
    const double traffic = done.bytes / memory_bandwidth;
    if (done.flops == 0) return traffic == 0 ? 0 : other_ops(traffic);
    const flop_rate& rate = products_of(done.type);
    double per_second = rate.per_second * (done.needs_all_digits ? all_digits_share : 1);
    if (done.head_size > 0) {
      const std::int64_t padded = ceil_div<std::int64_t>(done.head_size, matrix_width) * matrix_width;
      per_second *= attention_share * static_cast<double>(done.head_size) / static_cast<double>(padded);
    }
    return rate.small_ops(detail::larger(done.flops / per_second, traffic));
  }

  /// What the arithmetic alone would take at the maker's rate.
  [[nodiscard]] double seconds_at_peak(const work& done) const noexcept {
    const flop_rate& rate = products_of(done.type);
    return done.flops / detail::larger(rate.peak, rate.per_second);
  }
};

/// Without a machine, so many FLOPs cost as much as one byte received. That is about their ratio on current clusters.
inline constexpr double flops_per_byte = 2048;

/// An error names the member at fault as a machine file does.
[[nodiscard]] inline result<void> check_valid(const machine& cluster) {
  const auto is_rate = [](double rate) { return rate >= 1 && rate <= std::numeric_limits<double>::max(); };
  bool has_f32 = false;
  for (const flop_rate& each : cluster.flops) {
    if (!is_rate(each.per_second)) return invalid_input("the flops of ", each.type, " must be a finite number from 1");
    if (each.peak != 0 && !is_rate(each.peak))
      return invalid_input("the peak_flops of ", each.type, " must be a finite number from 1");
    if (!each.small_ops.is_valid())
      return invalid_input("the curve of ", each.type, " must have times from 0 to 1 second");
    has_f32 = has_f32 || each.type == "f32";
  }
  if (!has_f32) return invalid_input("flops must have a rate for f32");
  if (!cluster.other_ops.is_valid()) return invalid_input("the curve of other must have times from 0 to 1 second");
  for (const double share : {cluster.attention_share, cluster.all_digits_share}) {
    if (!(share >= 0.001 && share <= 1))
      return invalid_input("attention_share and all_digits_share must be from 0.001 to 1");
  }
  if (cluster.matrix_width < 1) return invalid_input("matrix_width must be at least 1");
  if (cluster.host_bandwidth && !is_rate(*cluster.host_bandwidth))
    return invalid_input("host_bandwidth must be a finite number of bytes a second, from 1");
  if (!is_rate(cluster.memory_bandwidth))
    return invalid_input("memory_bandwidth must be a finite number of bytes a second, from 1");
  if (cluster.memory_bytes && *cluster.memory_bytes < 1) return invalid_input("memory_bytes must be at least 1");
  return check_valid(cluster.links);
}

}  // namespace tessera::cost
