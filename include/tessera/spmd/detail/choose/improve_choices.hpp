// Lowers the cost of a choice graph, by changing many choices at once.
//
// Changing one choice seldom pays, since it only moves a reshard to the next op. So a *move* pushes that reshard on: it
// changes one site, then adapts the neighbour across the reshard that has grown most, and so on. At the end it keeps
// the steps up to where the total was lowest, which may be none. This is the variable-depth search of Kernighan and
// Lin. For x split by rows, and three products with weights split by columns:
//
//   step                           x        weights      total
//   each op for itself             0        3 x 2        6
//   dot 1 takes x whole            3        2 x 2        7
//   dot 2 shares that              3        2            5
//   dot 3 does too                 3        0            3, which is kept
//
// A move ends once the reshards ahead of it could not repay what it is behind.
//
// Moves start at the dearest reshards. A site is passed over if none paid at a site with the same surroundings, so a
// model's equal layers cost little more than one. The search stops after an amount of work that is linear in the
// program, so its answer is the same on every run.
#pragma once

#include <tessera/spmd/detail/choose/choice_graph.hpp>

namespace tessera::detail {

/// Returns whether any choice changed.
bool improve_choices(choice_graph& problem);

}  // namespace tessera::detail
