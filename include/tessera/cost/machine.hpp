// A cluster, for choosing by time: the rates of one device, and the links between devices.
//
//   const cost::machine cluster = *cost::built_in_machine("h100");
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
  double flops = 0;       ///< Of a product: two for each multiply-add.
  std::string_view type;  ///< Of that product's operands, as HLO spells it.
  double bytes = 0;       ///< That it reads from memory and writes there.
};

/// The speed of products of one element type.
struct flop_rate {
  std::string type;       ///< As HLO spells it.
  double per_second = 0;  ///< On one device.
};

/// Rates are for one device, and are those that large ops reach.
struct machine {
  std::string name;                          ///< For reports.
  std::vector<flop_rate> flops;              ///< It must have f32, whose rate stands for all types that it lacks.
  std::optional<std::int64_t> memory_bytes;  ///< What a device can hold.
  double memory_bandwidth = 0;               ///< In bytes a second.
  interconnect links;                        ///< Between the devices.

  /// In FLOPs a second.
  [[nodiscard]] double rate_of(std::string_view type) const noexcept {
    double found = 0;
    for (const flop_rate& each : flops) {
      if (each.type == type) return each.per_second;
      if (each.type == "f32") found = each.per_second;
    }
    return found;
  }

  /// Arithmetic and memory traffic overlap, so the longer counts.
  [[nodiscard]] double seconds_of(const work& done) const noexcept {
    return detail::larger(done.flops == 0 ? 0 : done.flops / rate_of(done.type), done.bytes / memory_bandwidth);
  }
};

/// Without a machine, so many FLOPs cost as much as one byte received. That is about their ratio on current clusters.
inline constexpr double flops_per_byte = 2048;

/// An error names the member at fault as a machine file does.
[[nodiscard]] inline result<void> check_valid(const machine& cluster) {
  const auto is_rate = [](double rate) { return rate >= 1 && rate <= std::numeric_limits<double>::max(); };
  for (const flop_rate& each : cluster.flops) {
    if (!is_rate(each.per_second)) return invalid_input("the flops of ", each.type, " must be a finite number from 1");
  }
  if (cluster.rate_of("f32") == 0) return invalid_input("flops must have a rate for f32");
  if (!is_rate(cluster.memory_bandwidth))
    return invalid_input("memory_bandwidth must be a finite number of bytes a second, from 1");
  if (cluster.memory_bytes && *cluster.memory_bytes < 1) return invalid_input("memory_bytes must be at least 1");
  return check_valid(cluster.links);
}

/// Nodes of 8 GPUs, at their makers' peak rates. docs/reference/machines.md has the sources.
[[nodiscard]] inline std::vector<machine> built_in_machines() {
  const auto gpu = [](const char* name, double bf16, bool has_f8, double gigabytes, double memory_rate,
                      double link_rate, double network_rate) {
    machine made{name,
                 {{"bf16", bf16}, {"f16", bf16}, {"f32", bf16 / 2}, {"s8", 2 * bf16}},
                 static_cast<std::int64_t>(gigabytes * 1e9),
                 memory_rate,
                 {.node_size = 8, .inside = {link_rate, 2e-6}, .between = {network_rate, 6e-6}}};
    if (has_f8) made.flops.insert(made.flops.end(), {{"f8e4m3fn", 2 * bf16}, {"f8e5m2", 2 * bf16}});
    return made;
  };
  return {gpu("a100", 312e12, false, 80, 2.0e12, 300e9, 25e9), gpu("h100", 990e12, true, 80, 3.35e12, 450e9, 50e9),
          gpu("h200", 990e12, true, 141, 4.8e12, 450e9, 50e9), gpu("b200", 2250e12, true, 180, 7.7e12, 900e9, 50e9)};
}

/// The one of built_in_machines() with this name, if there is one.
[[nodiscard]] inline std::optional<machine> built_in_machine(std::string_view name) {
  for (const machine& each : built_in_machines()) {
    if (each.name == name) return each;
  }
  return std::nullopt;
}

}  // namespace tessera::cost
