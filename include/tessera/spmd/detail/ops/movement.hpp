// What the lowerings of slices, concatenations and rotations share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <tessera/spmd/detail/halo/halo.hpp>
#include <tessera/spmd/detail/halo/halo_cost.hpp>

namespace tessera::detail::movement {

// movement.ipp

/// An operand that is whole along a dimension needs no exchange there: the result can be split afterwards. Factor d of
/// these ops is dimension d.
[[nodiscard]] strategy choose_exchanges(chooser& choices, const node& at);

/// Where a slice lies when the owners of a dimension give it as partial results.
[[nodiscard]] placement_id from_owners(graph& flat, placement_id assignment, int dim);

/// A short range of a long dimension, on every device, as partial results `by_owner`.
term read_from_owners(term source, const split_dim& along, slice_dim range);

/// `length` elements of a device's own array along `dim`, from `first` + `step` * (its index along `axes`) on. What
/// lies outside the array holds anything.
term local_interval(term source, int dim, ordered_axes axes, const tile_intervals& wanted);

// concatenate.ipp

/// The tile under `where` of an array that is `size` long along `dim`, and has these segments of `operand` there. The
/// rest of it holds anything.
/// Requires: the segments lie within both arrays, and rise without overlap in the target.
local_id join_segments(partitioner& context, const node& at, value_id operand, placement_id where, int dim,
                       std::span<const segment> segments, std::int64_t size);

/// Whether the node concatenates the two ends of an array, swapped, along a dimension that is split.
[[nodiscard]] bool rotates_split_dim(const graph& flat, const node& at);

}  // namespace tessera::detail::movement
