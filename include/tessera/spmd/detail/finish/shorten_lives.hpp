// Orders the per-device program so that large arrays die early.
//
// An op that frees as much as it allocates runs as soon as its operands are there:
//
//   g1 = dot, g2 = dot, reduce-scatter(g1), reduce-scatter(g2)        g1, reduce-scatter(g1), g2, reduce-scatter(g2)
//
// What counts is the size that its result soon shrinks to, so a gradient is made as soon as its reduce-scatter would
// free the activations. All other ops keep their order. Every device has the same program, so its collectives still
// match.
#pragma once

#include <vector>

#include <tessera/hlo/module.hpp>

namespace tessera::detail {

/// An op moves only if it would otherwise wait for so many products, or past a barrier. A compiler's own scheduler
/// finds about that much: it does not leave the gradients of all layers for the end, but neither does it tighten a
/// short loop's body.
inline constexpr int compilers_patience = 32;

/// For each computation. One that has control dependencies keeps its order.
[[nodiscard]] std::vector<std::vector<hlo::instruction_id>> short_lived_orders(const hlo::module& per_device,
                                                                               int patience);

void shorten_lives(hlo::module& per_device, int patience);

}  // namespace tessera::detail
