// Splits every site on one mesh, by the estimates.
//
// All axes at once would give a product hundreds of strategies. So the solver takes one axis at a time over the whole
// program, while the others stay, until none gains. Memory has one price for all axes, which rises until the draft
// fits.
#pragma once

#include <tessera/search/detail/estimates.hpp>

namespace tessera::search::detail {

struct memory_model {
  double limit = 0;
  double share_alive = 0;  ///< Of the temporaries, the part that is held at the peak.

  [[nodiscard]] double peak_of(held_bytes held) const noexcept {
    return held.arguments + (share_alive * held.temporaries);
  }
};

struct draft {
  std::vector<int> sizes;           ///< Of the mesh's axes.
  std::vector<axis_roles> factors;  ///< For each site.
  double seconds = 0;
  held_bytes held;
};

/// One for each order in which the axes are taken. Each is the smallest that was found, if none fits.
[[nodiscard]] std::vector<draft> drafts_on(const std::vector<int>& sizes, const site_graph& program,
                                           const cost::machine& cluster, memory_model memory);

}  // namespace tessera::search::detail
