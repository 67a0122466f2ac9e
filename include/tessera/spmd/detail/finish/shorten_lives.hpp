// Orders the per-device program so that large arrays die early.
//
// An op that frees as much as it allocates runs as soon as its operands are there:
//
//   g1 = dot, g2 = dot, reduce-scatter(g1), reduce-scatter(g2)        g1, reduce-scatter(g1), g2, reduce-scatter(g2)
//
// All other ops keep their order. Every device has the same program, so its collectives still match.
#pragma once

#include <tessera/hlo/module.hpp>

namespace tessera::detail {

void shorten_lives(hlo::module& per_device);

}  // namespace tessera::detail
