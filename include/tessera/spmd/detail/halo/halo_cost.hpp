// What halos send, for the cost model to price as it does the steps of a reshard.
//
//   f32[64,100] split 4 ways by rows, under a window of 3 rows:   2 rows of 400 bytes, one from each neighbour
//
// The ops that need halos add this to the cost of each candidate (../choose/choose_strategy.hpp).
#pragma once

#include <cstdint>
#include <span>

#include <tessera/ir/shape.hpp>
#include <tessera/reshard/options.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/spmd/detail/choose/chooser.hpp>
#include <tessera/spmd/detail/halo/intervals.hpp>

namespace tessera::detail {

/// About what it costs for tiles of `input` under `split` to fetch these intervals along `dim`.
///
/// It is infinite if a halo is needed and collective-permutes are not allowed. It is also infinite if the tiles shift
/// by different amounts and that takes more than 4 * max_collectives rounds, since each such round needs a table by
/// device.
[[nodiscard]] double halo_cost(const chooser& choices, const shape& input, placement_id split, int dim,
                               const tile_intervals& wanted);

/// What fetch_segments costs round by round, for tiles of `input` under `split`.
[[nodiscard]] double segments_cost(const chooser& choices, const shape& input, placement_id split, int dim,
                                   std::span<const segment> segments, std::int64_t length);

}  // namespace tessera::detail
