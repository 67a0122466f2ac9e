// How one op, such as a dot, is split if it looks only at itself. That is where the choice for the whole program starts
// (choose_program.hpp), and what that has settled comes first.
//
// The candidates come from merging the placements of the op's tensors in different orders (strategy.hpp). Each costs
// the reshards of its operands from the tiles at hand, and of its results to where they are wanted. Take
// y = dot(x, w) on 4 devices, where x is f32[64,32] split along i, w is f32[32,16] split along k, and y is wanted as x:
//
//   split   x                  w                 y                       bytes that a device receives
//   i       as it is           all-gather 1536   as it is                1536, which wins
//   k       all-to-all 1536    as it is          reduce-scatter 3072     4608
//
// Of equally cheap ones, that with the least repeated arithmetic wins, which also leaves the smallest tiles.
//
// For a compute-bound op such as a dot, candidates that use fewer devices than its placements imply are dropped first.
// With the options for it, a dot may instead become a loop (windowed_einsum.hpp).
#pragma once

#include <tessera/spmd/detail/choose/chooser.hpp>

namespace tessera::detail {

/// The cost of what an op's own lowering would exchange under a strategy, such as halos.
using exchange_pricer = double (*)(chooser&, const node&, const strategy&);

/// Requires: the node has a rule and a result.
[[nodiscard]] strategy choose_strategy(chooser& choices, const node& at, exchange_pricer exchanges = nullptr);

}  // namespace tessera::detail
