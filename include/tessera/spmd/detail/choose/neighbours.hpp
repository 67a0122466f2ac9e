// The assignments that lie one step from another, for the search over the whole program (improve_choices.hpp).
//
// Take y = dot(x, w), whose rule is (i,k),(k,j)->(i,j), with the digit a on i. If x is now to be whole:
//
//   i   k   j
//   -   -   -       a is left idle, so every device does all the work
//   -   -   a       a moves to the factor that x lacks
#pragma once

#include <vector>

#include <tessera/spmd/detail/graph/factor_map.hpp>

namespace tessera::detail {

/// The tensor's factors follow `where`. The others keep their digits as far as those are still free, and each may take
/// up the digits that are let go. If `where` is unreduced, reduced factors take those digits.
[[nodiscard]] std::vector<placement> adapted_assignments(const factor_map& rule, const placement& now, int tensor,
                                                         const placement& where);

/// For each factor: it takes what it can of the idle digits, of one other factor's, or of all others'.
[[nodiscard]] std::vector<placement> rearranged_assignments(const factor_map& rule, const placement& now);

}  // namespace tessera::detail
