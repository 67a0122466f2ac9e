// Restates gathers, scatters and dynamic slices whose indices are known, where that lets tiles stay in place.
//
// An index that is data may name any tile, so the whole dimension is searched and the answers are merged. One that is
// known names a neighbour at worst. Each known component of the index vectors is taken out of the op on its own:
//
//   x[arange(n), labels]               dimension 0 becomes a batching dimension, and `labels` stay indices
//   x[arange(0, n, 2)]                 a slice, and no gather is left
//   x.at[1:-1].set(u)                  select(0 < i < n - 1, pad(u), x)
#pragma once

#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

void restate_known_indices(graph_editor& edits);

}  // namespace tessera::detail
