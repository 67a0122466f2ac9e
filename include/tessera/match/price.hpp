// A collective op as the cost model sees it. The rewrites and the report both price ops here.
//
//   *bytes_received(all_reduce_op{}, 64, {.replicas = 4})  ==  96
//   *price_of(all_reduce_op{}, 96, {.replicas = 4}, {.per_step = 32})  ==  32 + 96
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <tessera/cost/prices.hpp>
#include <tessera/match/groups.hpp>

namespace tessera::match {

/// An op in which each device gets one whole buffer counts as a permute.
[[nodiscard]] constexpr cost::pattern pattern_of(opcode code) noexcept {
  switch (synchronous_form(code)) {
    case opcode::all_gather: return cost::pattern::all_gather;
    case opcode::all_reduce: return cost::pattern::all_reduce;
    case opcode::reduce_scatter: return cost::pattern::reduce_scatter;
    case opcode::all_to_all: return cost::pattern::all_to_all;
    default: return cost::pattern::permute;
  }
}

/// What the busiest device receives, if each gives the collective a buffer of `bytes`.
inline result<std::int64_t> bytes_received(const op& collective, std::int64_t bytes, device_counts counts) {
  if (const auto* permute = collective.get_if<collective_permute_op>())
    return permute->source_target_pairs.moves_anything() ? bytes : 0;
  TESSERA_TRY_ASSIGN(const collective_groups groups, groups_of(collective, counts));
  int largest = 1;
  for (int group = 0; group < (groups.devices.is_uniform() ? 1 : groups.devices.group_count()); ++group)
    largest = std::max(largest, groups.devices.group_size(group));
  return largest == 1 ? 0 : cost::bytes_received(pattern_of(collective.code()), bytes, largest);
}

/// Calls `take` with a cost::transfer for each way in which the collective's groups or pairs may lie. Of very many
/// pairs it takes about 1,024, spread over all, so that its time does not grow with the devices.
template <class Take>
result<void> for_each_transfer(const op& collective, std::int64_t received, device_counts counts, Take take) {
  constexpr int most_pairs = 1024;
  cost::transfer sent{.kind = pattern_of(collective.code()), .bytes = static_cast<double>(received)};
  if (const auto* permute = collective.get_if<collective_permute_op>()) {
    TESSERA_TRY_ASSIGN(const group_mode mode, mode_of(collective));
    const int stride = detail::ids_of(mode, counts).axis.stride;
    const device_pairs& pairs = permute->source_target_pairs;
    const int step = ceil_div(pairs.size(), most_pairs) | 1;  // An odd one meets every place in a node.
    for (int index = pairs.size() - 1; index >= 0; index -= step) {
      const auto [source, target] = pairs[index];
      sent.only = {source * stride, target * stride};
      if (source != target) take(sent);
    }
    return {};
  }
  TESSERA_TRY_ASSIGN(const collective_groups groups, groups_of(collective, counts));
  if (groups.members) {
    sent.axes = *groups.members;
    take(sent);
    return {};
  }
  for (int group = 0; group < groups.devices.group_count(); ++group) {
    const digit all{groups.devices.group_size(group), 1};
    std::vector<int> listed(static_cast<std::size_t>(all.size));
    for (int index = 0; int& device : listed) device = groups.devices.member(group, index++);
    sent.axes = {&all, 1};
    sent.device_order = listed;
    take(sent);
  }
  return {};
}

/// Of a collective in which the busiest device receives `received` bytes. Its dearest pair or group decides.
inline result<double> price_of(const op& collective, std::int64_t received, device_counts counts,
                               const cost::prices& prices) {
  if (received == 0) return 0.0;
  if (prices.is_uniform()) return prices.of({.bytes = static_cast<double>(received)});
  double dearest = 0;
  TESSERA_TRY(for_each_transfer(collective, received, counts,
                                [&](const cost::transfer& sent) { dearest = std::max(dearest, prices.of(sent)); }));
  return dearest;
}

}  // namespace tessera::match
