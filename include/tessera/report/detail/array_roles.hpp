// Tells gradients from activations by the flow of data alone, since a module need not have any metadata.
//
//   w = argument    c = all-gather(w)    h = dot(x, c)    g = dot(h, dy)    w' = w - rate * g
//                   a copy               an activation    a gradient
#pragma once

#include <tessera/report/detail/kernels.hpp>
#include <tessera/report/memory.hpp>

namespace tessera::report::detail {

/// Of each array, supposing that it is a temporary.
[[nodiscard]] id_vector<array_id, array_role> roles_of(const kernel_program& program);

}  // namespace tessera::report::detail
