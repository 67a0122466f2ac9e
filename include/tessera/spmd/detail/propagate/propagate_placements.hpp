// Propagation: each op passes the digits that split a factor in one tensor on to the others that have the factor.
//
// Take y = dot(x, w), whose rule is (i,k),(k,j)->(i,j), on a mesh with the axes a and b:
//
//              i   k   j                       i   k   j
//   x          a                               a   b           from w, in the last stage, as k is reduced
//   w              b            becomes            b
//   y                                          a               from x
//
// A placement only ever gets finer, so the work ends. Where two digits compete, the first to arrive wins, so the order
// of arrival settles conflicts. Elementwise ops, reshapes and transposes go first. Then come the other ops' parallel
// factors, and broadcasts backwards. Last come reduced factors and broadcasts forwards, which say least about their
// neighbours. Within an op, results go before operands and larger tensors before smaller. The user's priorities come
// before all that.
#pragma once

#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

/// Settles `where` for every value that does not float.
void propagate_placements(graph& flat);

/// Goes on after the graph was edited. The parameters stay as they are, which is as `propagate` tells a caller.
void propagate_further(graph& flat);

}  // namespace tessera::detail
