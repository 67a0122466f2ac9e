// The values that a loop changes from trip to trip.
#pragma once

#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

struct carried_value {
  value_id in_condition{};
  value_id in_body{};
  value_id next{};    ///< What the body gives for it.
  value_id result{};  ///< Of the loop.
  /// Whether the loop does nothing with it but add to it, so that it may stay a partial sum until the end.
  bool only_accumulates = false;
};

[[nodiscard]] small_vector<carried_value, 8> carried_by(const graph& flat, const node& loop);

}  // namespace tessera::detail
