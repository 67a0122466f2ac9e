// What communication costs, and which collectives a plan may use.
//
//   const reshard_options two_hosts{.axis_prices = {{.axis = {2, 8}, .price_per_byte = 10}}};
#pragma once

#include <optional>

#include <tessera/cost/prices.hpp>
#include <tessera/support/small_vector.hpp>
#include <tessera/tiles/digit.hpp>

namespace tessera {

/// Which collectives the target IR has. All-gather, all-reduce and a per-device slice are always there, and suffice.
/// Without all-to-all or collective-permute, a plan may need a buffer larger than both tiles.
struct available_collectives {
  ///@{
  /// Whether a plan may use this collective.
  bool all_to_all = true;
  bool collective_permute = true;
  bool reduce_scatter = true;
  ///@}
};

/// A collective costs price_per_step, and for each byte that a device receives the highest of
/// price_per_byte and the prices of the axes that it crosses. No price may be negative.
struct reshard_options {
  double price_per_byte = 1;                ///< For each byte that a device receives.
  double price_per_step = 32;               ///< For each collective, whatever its size.
  small_vector<axis_price, 4> axis_prices;  ///< Axes whose links are slower than the others.
  available_collectives collectives;        ///< Those that a plan may use.

  /// A plan has more collectives than this only if every other plan has too. Within it, several rounds of
  /// collective-permutes can save up to half the bytes.
  int max_collectives = 8;

  /// The axes of a mesh, major to minor, if groups may only be whole ones. A reshard that needs others is an error.
  small_vector<digit, 4> mesh_axes;
  /// With it, a cost is the seconds that a collective takes on these links, and the prices above do not count.
  std::optional<cost::interconnect> links;

  /// What the cost model is to charge. It refers to these options.
  [[nodiscard]] constexpr cost::prices prices() const noexcept {
    return {price_per_byte, price_per_step, axis_prices, links ? &*links : nullptr};
  }
};

}  // namespace tessera
