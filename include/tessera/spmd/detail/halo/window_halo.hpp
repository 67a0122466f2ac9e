// What the ops that slide a window share: giving each tile all that its windows cover.
//
//   input tiles    |0 1 2 3|4 5 6 7|        size=3 stride=2 pad=0_1, and so two windows on each device:
//   covered         0 1 2 3 4               {.first = 0, .step = 4, .length = 5}
//                           4 5 6 7 f       on which the op runs with size=3 stride=2
#pragma once

#include <cstdint>
#include <span>

#include <tessera/spmd/detail/halo/halo.hpp>
#include <tessera/spmd/detail/halo/halo_cost.hpp>

namespace tessera::detail {

/// What each tile's windows cover along one split dimension, counted in the input after its base dilation.
struct window_input {
  int dim = 0;
  tile_intervals covered;
  window_dim* window = nullptr;  ///< The op's, to be made right for the tiles.
};

/// How many elements of the dilated input `positions` windows in a row cover.
[[nodiscard]] constexpr std::int64_t covered_length(const window_dim& window, std::int64_t positions) noexcept {
  return ((positions - 1) * window.stride) + ((window.size - 1) * window.window_dilation) + 1;
}

/// For a window whose `positions` are split into `tile_count` tiles.
[[nodiscard]] tile_intervals covered_by_tiles(const window_dim& window, std::int64_t positions, int tile_count);

/// The input's tile under `where` with its halos, and `filler` outside the array. Where it is cheaper to have a
/// dimension whole, the intervals are sliced from that. Sets the padding and base dilation of the window of each.
term tile_with_halos(partitioner& context, value_id input, placement_id where, std::span<const window_input> halos,
                     local_id filler);

/// Whether tile_with_halos would now exchange halos along all those dimensions.
[[nodiscard]] bool takes_halos(chooser& choices, value_id input, placement_id where,
                               std::span<const window_input> halos);

/// About what it costs to exchange them all.
[[nodiscard]] double cost_of_exchange(const chooser& choices, value_id input, placement_id where,
                                      std::span<const window_input> halos);

/// About what those halos cost, or having their dimensions whole where that is less.
[[nodiscard]] double cost_of_halos(chooser& choices, value_id input, placement_id where,
                                   std::span<const window_input> halos);

/// An index that differs between devices: base + scale * variable.
struct device_offset {
  term variable;
  std::int64_t lowest = 0;  ///< The variable's bounds on the devices that matter. They include 0.
  std::int64_t highest = 0;
  std::int64_t base = 0;
  std::int64_t scale = 1;
};

/// Where each tile's interval starts.
device_offset start_of(program_writer& writer, ordered_axes axes, const tile_intervals& wanted);

/// `length` elements of a device's own array along `dim`, with `filler` for those outside it.
term slice_or_fill(term source, int dim, const device_offset& start, std::int64_t length, local_id filler);

}  // namespace tessera::detail
