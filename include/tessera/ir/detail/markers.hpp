// The custom calls that only speak to the partitioner, and vanish from the per-device program.
//
//   custom-call(x), custom_call_target="Sharding", sharding={replicated}     is a constraint, with the value of x
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include <tessera/ir/op.hpp>

namespace tessera::detail {

enum class marker_kind {
  // These give their operand back, or nothing.
  constraint,
  barrier,       ///< Shardy's, whose direction is in an attribute.
  barrier_from,  ///< Nothing propagates from its operand.
  barrier_to,    ///< Nothing propagates to its operand.
  group,
  inspection,
  // The boundaries of manual regions.
  full_to_shard,
  shard_to_full,
  global_to_local,
  local_to_global,
};

[[nodiscard]] constexpr bool is_manual_boundary(marker_kind kind) noexcept {
  return kind >= marker_kind::full_to_shard;
}

[[nodiscard]] inline std::optional<marker_kind> marker_of(const op& operation) noexcept {
  static constexpr auto markers = std::to_array<std::pair<std::string_view, marker_kind>>({
      {"Sharding", marker_kind::constraint},
      {"xla.sdy.FuncResultSharding", marker_kind::constraint},
      {"xla.sdy.PropagationBarrier", marker_kind::barrier},
      {"ShardBarrierFrom", marker_kind::barrier_from},
      {"ShardBarrierTo", marker_kind::barrier_to},
      {"xla.sdy.ShardingGroup", marker_kind::group},
      {"InspectSharding", marker_kind::inspection},
      {"SPMDFullToShardShape", marker_kind::full_to_shard},
      {"SPMDShardToFullShape", marker_kind::shard_to_full},
      {"xla.sdy.GlobalToLocalShape", marker_kind::global_to_local},
      {"xla.sdy.LocalToGlobalShape", marker_kind::local_to_global},
  });
  const auto* const call = operation.get_if<custom_call_op>();
  if (call == nullptr) return std::nullopt;
  for (const auto& [target, kind] : markers) {
    if (call->custom_call_target == target) return kind;
  }
  return std::nullopt;
}

/// Custom calls that give their operand back, but stay in the program, for they say where or how it is stored.
inline constexpr auto identity_targets = std::to_array<std::string_view>(
    {"LayoutConstraint", "MoveToDevice", "MoveToHost", "PinToDevice", "PinToDeviceSram", "annotate_device_placement"});

/// The frontend attribute in which `annotate_device_placement` names a memory.
inline constexpr std::string_view placement_key = "_xla_buffer_placement";

/// `memory` is the value of the call's `placement_key`.
[[nodiscard]] inline bool moves_to_host(const custom_call_op& call, std::optional<std::string_view> memory) noexcept {
  return call.custom_call_target == "MoveToHost" ||
         (call.custom_call_target == "annotate_device_placement" && memory && memory->ends_with("host"));
}

/// The frontend attribute of a custom call that is to stay although it claims no side effect.
inline constexpr std::string_view keep_attribute = "tessera.keep";

/// The frontend attribute that says on which processor an op runs, such as the host.
inline constexpr std::string_view compute_type_key = "_xla_compute_type";

/// Whether the op is a marker that changes no value.
[[nodiscard]] inline bool only_annotates(const op& operation) noexcept {
  const std::optional<marker_kind> kind = marker_of(operation);
  return kind && !is_manual_boundary(*kind);
}

}  // namespace tessera::detail
