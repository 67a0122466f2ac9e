// Lets a stretch of the program run with a dimension in a tile order (tile_order.hpp), where its ops do not care.
//
//   q, k, v = split(dot(x, w))      The columns of w are put in the order q0 k0 v0 q1 k1 v1 ... instead. The dot gives
//                                   its columns in that order, and each device cuts q, k and v out of its own tile.
//
// A stretch starts at an op that would move its tiles, and grows across the largest array that would have to change its
// order. It is kept up to where that costs least, if that is less than its native ops save.
#pragma once

#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

void reorder_dims(graph_editor& edits);

}  // namespace tessera::detail
