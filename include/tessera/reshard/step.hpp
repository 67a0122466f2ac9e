// One step of a reshard, which every device follows.
//
// Each device holds one row-major buffer with the array's rank. Most steps read part of the buffer's index as a digit,
// and trade it for digits of the device's number. From rows to columns of an 8 x 8 array on 4 devices:
//
//   all-to-all along (4:1), splitting dim 1 by 4, joining dim 0 by 4: 48 bytes
//
// Each device cuts its 2 x 8 buffer into 4 pieces of 2 x 2, sends piece i to member i of its group, and stacks what
// it receives into 8 x 2.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <tessera/cost/transfer.hpp>
#include <tessera/reshard/overlap.hpp>
#include <tessera/sharding/axes.hpp>
#include <tessera/support/extents.hpp>
#include <tessera/support/text.hpp>

namespace tessera {

/// A digit of a buffer's index: the middle one when dimension `dim` is viewed as [before, size, rest].
struct buffer_digit {
  int dim = 0;     ///< The dimension of the buffer.
  int before = 1;  ///< The product of the digits that are more significant in that dimension.
  int size = 1;    ///< Into how many pieces it cuts.

  friend constexpr bool operator==(buffer_digit, buffer_digit) = default;

  /// Prints as in `dim 1 by 4`.
  friend constexpr void append_to(text& out, buffer_digit value) {
    out << "dim " << value.dim << " by " << value.size;
    if (value.before != 1) out << " within each of " << value.before;
  }
};

/// What a step does. "Member i" is the device with index i in its group.
enum class reshard_step_kind : std::uint8_t {
  // Steps that send nothing.
  slice,   ///< Member i keeps piece i of its buffer.
  resize,  ///< The buffer gains or loses padding at the end of each dimension, to have `sizes`.
  clear,   ///< All but member 0, or but `only.source`, empty their buffers, so that a reduction gives that one's.

  // Collectives.
  reduce_scatter,      ///< Member i gets piece i of the combined buffers of its group.
  all_reduce,          ///< Every member gets the combined buffers of its group.
  all_to_all,          ///< Member i sends its piece j to member j, where it becomes piece i.
  all_gather,          ///< The buffer of member i becomes piece i on every member.
  collective_permute,  ///< Every device sends its buffer to its successor; or, with `only`, one device to another.

  // Several rounds, each a collective-permute.
  /// Member i sends its piece j to the successor of member j, where it becomes piece i: an all-to-all and a
  /// collective-permute that move each byte once. In round r, j is i + r modulo the size of the group.
  send_pieces,
  /// Devices send what their tiles have in common with the next ones. A round takes one turn of `overlaps` in each
  /// dimension. The index along `senders` or `receivers` is the tile's row-major number, and then that of its copy.
  send_overlaps,
};

/// The kind as plans print it, such as `all-gather`.
[[nodiscard]] constexpr std::string_view name_of(reshard_step_kind kind) noexcept {
  switch (kind) {
    case reshard_step_kind::slice: return "slice";
    case reshard_step_kind::resize: return "resize";
    case reshard_step_kind::clear: return "clear";
    case reshard_step_kind::reduce_scatter: return "reduce-scatter";
    case reshard_step_kind::all_reduce: return "all-reduce";
    case reshard_step_kind::all_to_all: return "all-to-all";
    case reshard_step_kind::all_gather: return "all-gather";
    case reshard_step_kind::collective_permute: return "collective-permute";
    case reshard_step_kind::send_pieces: return "send-pieces";
    case reshard_step_kind::send_overlaps: return "send-overlaps";
  }
  return {};
}

using cost::lone_transfer;

/// One step of a reshard_plan. It refers to the plan.
///
/// A group is the devices that differ only along `axes`, and a device is member index_along(axes, device) of it.
/// Piece i of a buffer is the elements at which a list of buffer digits, read major to minor, has the value i.
/// The successor of the device with index i along `senders` is the one with index i along `receivers`.
struct reshard_step {
  reshard_step_kind kind{};                ///< What the step does.
  axis_span axes;                          ///< The digits along which the members of a group differ.
  axis_span senders;                       ///< Numbers all devices as senders, in a step that has successors.
  axis_span receivers;                     ///< Numbers all devices as receivers.
  std::span<const buffer_digit> split;     ///< The pieces of the buffer before the step, in the order of the index.
  std::span<const buffer_digit> joined;    ///< The pieces of the buffer after it. No dimension is in both lists.
  std::span<const std::int64_t> sizes;     ///< Of the buffer after a resize or send_overlaps.
  std::span<const dim_overlaps> overlaps;  ///< One for each dimension.
  std::optional<lone_transfer> only;       ///< Set if the array starts on a single device.

  /// For a sharding that lists its devices, digits are those of a device's place in this list, and not of its id.
  std::span<const int> device_order;
  std::span<const int> receiver_order;  ///< The same for `receivers`.

  int collectives = 0;              ///< How many the step takes.
  std::int64_t bytes_received = 0;  ///< By one device, if collectives run on a ring.
  std::int64_t peak_bytes = 0;      ///< The larger of the buffers before and after.

  /// Prints one line, as in `all-gather along (4:1), joining dim 0 by 4: 48 bytes`.
  friend constexpr void append_to(text& out, const reshard_step& step) {
    out << name_of(step.kind);
    if (!step.axes.empty()) out << " along " << tessera::joined(step.axes, "");
    if (!step.senders.empty()) {
      out << " from " << tessera::joined(step.senders, "") << " to " << tessera::joined(step.receivers, "");
    }
    if (step.only)
      out << (step.kind == reshard_step_kind::clear ? " all but device " : " from device ") << step.only->source;
    if (step.only && step.kind != reshard_step_kind::clear) out << " to device " << step.only->target;
    if (!step.device_order.empty() || !step.receiver_order.empty()) out << " of the listed devices";
    if (!step.split.empty()) out << ", splitting " << tessera::joined(step.split, " and ");
    if (!step.joined.empty()) out << ", joining " << tessera::joined(step.joined, " and ");
    if (!step.sizes.empty()) out << ", giving [" << tessera::joined(step.sizes) << ']';
    if (step.collectives > 1) out << ", in " << step.collectives << " rounds";
    out << ": " << step.bytes_received << " bytes";
  }
};

/// The sizes of the buffer after `step`, given those before it.
[[nodiscard]] constexpr extents sizes_after(const reshard_step& step, extents sizes) {
  if (!step.sizes.empty()) return extents(step.sizes);
  for (const buffer_digit piece : step.split) sizes[piece.dim] /= piece.size;
  for (const buffer_digit piece : step.joined) sizes[piece.dim] *= piece.size;
  return sizes;
}

}  // namespace tessera
