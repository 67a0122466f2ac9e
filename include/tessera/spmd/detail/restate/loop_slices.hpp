// Splits the pieces that a loop reads from an array, or writes into one, where propagation cannot tell how.
//
// A microbatch that is sliced from a split batch lies on a few devices, and would be computed on all. It is split as
// the batch is instead. If each trip starts at a multiple of its length, the batch is rebalanced once, before the loop:
//
//   f32[128,64] in 8 tiles, of which trip i reads rows 32 i to 32 i + 31      f32[4,32,64], split along the 32
//
// A stack that a loop fills layer by layer is split as a stack of its shape that the loop reads: a gradient as its
// weight.
#pragma once

#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

void split_loop_slices(graph_editor& edits);

}  // namespace tessera::detail
