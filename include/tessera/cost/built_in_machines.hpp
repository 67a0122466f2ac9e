// The machines that have names. docs/reference/machines.md has the sources of their figures.
//
// A chip is its maker's peaks, and the shares of them that its family reaches. The families of H100 and B200 are
// fitted to XLA's measurements by benchmarks/forecast/fit_curves.py.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <tessera/cost/machine.hpp>

namespace tessera::cost {
namespace detail {

struct product_share {
  double of_peak = 1;
  curve small_ops;
};

struct chip_family {
  product_share narrow;  // 8 bits.
  product_share half;
  product_share single;
  double single_peak = 0.5;  // Against bf16's. By default GPUs multiply f32 as TF32, and TPUs as bf16.
  double link_share = 1;
  double hop = 0;
  double launch = 0;
  decltype(interconnect::curves) collectives{};
};

inline constexpr chip_family hopper{.narrow = {0.81, {5.16e-6}},
                                    .half = {0.81, {5.2e-6, 1.78e-6, 6.36e-6}},
                                    .single = {0.695, {5.93e-6, 1.55e-5, 1.58e-5}},
                                    .link_share = 0.724,
                                    .hop = 1.86e-6,
                                    .launch = 2e-6,
                                    .collectives = {{{1.42e-5, 3.78e-5, 4.21e-5},
                                                     {1.42e-5, 3.78e-5, 4.21e-5},
                                                     {1.23e-5, 1.18e-4, 1.02e-4},
                                                     {3.3e-5, 5.83e-5, 9.41e-5},
                                                     {1.08e-5, 2.95e-4, 6.47e-5}}}};

inline constexpr chip_family blackwell{.narrow = {0.776, {5.41e-6, 5.2e-6, 8.56e-6}},
                                       .half = {0.68, {5.78e-6, 2.62e-6, 9.03e-6}},
                                       .single = {0.732, {6.66e-6, 6.51e-6, 9.84e-6}},
                                       .link_share = 0.652,
                                       .hop = 1.62e-6,
                                       .launch = 2e-6,
                                       .collectives = {{{2.5e-5, 2.73e-5, 1.36e-5},
                                                        {2.5e-5, 2.73e-5, 1.36e-5},
                                                        {2.3e-5, 8.58e-5, 5.08e-5},
                                                        {3.37e-5, 1.07e-4, 4.38e-5},
                                                        {1.5e-5, 3.72e-4, 3.98e-5}}}};

inline constexpr chip_family tpu{.narrow = {0.95}, .half = {0.95}, .single = {0.95}, .single_peak = 1, .hop = 1e-6};

inline constexpr double memory_share = 0.9;
inline constexpr double attention_share = 0.6;
inline constexpr double network_share = 0.9;
inline constexpr double network_hop = 6e-6;

/// Rates are in tera-FLOPs and gigabytes a second.
struct chip {
  std::string_view name;
  const chip_family* family;
  double bf16;
  double exact_f32;
  double f64;  // Or 0.
  bool has_f8;
  double gigabytes;
  double memory;
  double link;
  double network;
  double host;
  int torus_rank = 0;
  int least_wrapping = 0;
  int matrix_width = 1;
};

inline constexpr chip chips[] = {{"a100", &hopper, 312, 19.5, 19.5, false, 80, 2000, 300, 25, 25},
                                 {"h100", &hopper, 990, 67, 67, true, 80, 3350, 450, 50, 50},
                                 {"h200", &hopper, 990, 67, 67, true, 141, 4800, 450, 50, 50},
                                 {"b200", &blackwell, 2250, 75, 37, true, 180, 7700, 900, 50, 50},
                                 {"v5e", &tpu, 197, 197.0 / 6, 0, false, 16, 820, 45, 25.0 / 8, 15, 2, 16, 128},
                                 {"v5p", &tpu, 459, 459.0 / 6, 0, false, 95, 2770, 90, 25.0 / 4, 15, 3, 4, 128},
                                 {"v6e", &tpu, 918, 918.0 / 6, 0, false, 32, 1640, 90, 25.0 / 8, 32, 2, 16, 256}};

[[nodiscard]] inline machine machine_of(const chip& facts) {
  const chip_family& family = *facts.family;
  machine made{.name = std::string(facts.name),
               .memory_bytes = static_cast<std::int64_t>(facts.gigabytes * 1e9),
               .memory_bandwidth = memory_share * facts.memory * 1e9,
               .links = {.node_size = facts.torus_rank == 0 ? 8 : 1,
                         .inside = {family.link_share * facts.link * 1e9, family.hop},
                         .between = {network_share * facts.network * 1e9, network_hop},
                         .least_wrapping = facts.least_wrapping,
                         .is_sliced = facts.torus_rank > 0,
                         .curves = family.collectives},
               .other_ops = {family.launch},
               .host_bandwidth = facts.host * 1e9,
               .attention_share = attention_share,
               .matrix_width = facts.matrix_width,
               .all_digits_share = facts.exact_f32 / (family.single_peak * facts.bf16)};
  for (int dim = 0; dim < facts.torus_rank; ++dim) {
    made.links.torus.push_back(16);
    made.links.node_size *= 16;
  }
  const auto add = [&](const char* type, double times, const product_share& share) {
    const double peak = times * facts.bf16 * 1e12;
    made.flops.push_back({type, share.of_peak * peak, peak, share.small_ops});
  };
  add("f32", family.single_peak, family.single);
  // A complex multiply-add is four real ones.
  add("c64", family.single_peak / 4, family.single);
  if (facts.f64 > 0) {
    add("f64", facts.f64 / facts.bf16, family.half);
    add("c128", facts.f64 / facts.bf16 / 4, family.half);
  }
  for (const char* type : {"bf16", "f16"}) add(type, 1, family.half);
  add("s8", 2, family.narrow);
  for (const char* type : {"f8e4m3fn", "f8e5m2"})
    add(type, facts.has_f8 ? 2 : 1, facts.has_f8 ? family.narrow : family.half);
  return made;
}

}  // namespace detail

/// GPUs in nodes of 8, and TPUs in pods.
[[nodiscard]] inline std::vector<machine> built_in_machines() {
  std::vector<machine> all;
  for (const detail::chip& each : detail::chips) all.push_back(detail::machine_of(each));
  return all;
}

/// The one of built_in_machines() with this name, if there is one.
[[nodiscard]] inline std::optional<machine> built_in_machine(std::string_view name) {
  for (const detail::chip& each : detail::chips) {
    if (each.name == name) return detail::machine_of(each);
  }
  return std::nullopt;
}

}  // namespace tessera::cost
