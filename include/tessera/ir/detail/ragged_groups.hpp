// The group sizes of a ragged-dot.
#pragma once

#include <tessera/ir/attributes.hpp>

namespace tessera::detail {

/// Whether every dimension of the group sizes but the last runs along the batch dimension of the same number.
[[nodiscard]] inline bool groups_follow_batch(const ragged_dot_op& dot, const extents& lhs, const extents& groups) {
  for (int dim = 0; dim + 1 < groups.size(); ++dim) {
    if (dim >= dot.lhs_batch_dims.size() || dot.lhs_batch_dims[dim] == dot.lhs_ragged_dims[0]) return false;
    if (groups[dim] != lhs[dot.lhs_batch_dims[dim]]) return false;
  }
  return true;
}

}  // namespace tessera::detail
