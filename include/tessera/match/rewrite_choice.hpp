// Which of the four collective rewrites to do, and how many of each were done.
#pragma once

#include <optional>

#include <tessera/cost/prices.hpp>

namespace tessera::match {

/// Which rewrites to do, and what a collective costs.
struct rewrite_choice {
  bool reduce_scatters = true;  ///< An all-reduce and a slice become a reduce-scatter.
  bool own_slices = true;       ///< An all-gather and a slice of the device's own block cancel.
  bool permuted_slices = true;  ///< An all-gather and a slice of another's block become a collective-permute.
  bool padded_gathers = true;   ///< An all-gather, a pad and a slice become a few collective-permutes.
  int min_rank = 0;             ///< As in match::options.

  /// What starting a collective costs each device. It counts where several would replace one.
  double price_per_collective = 0;

  /// Whether a floating-point reduce-scatter must reorder the members of all its groups alike. Groups that hold the
  /// same terms then still get the same bits, as copies of one tile should.
  bool keeps_groups_alike = false;

  double price_per_byte = 1;                ///< For each byte that a device receives.
  small_vector<axis_price, 4> axis_prices;  ///< Axes whose links are slower than the others.
  std::optional<cost::interconnect> links;  ///< With it, a cost is in seconds, and no price counts.

  /// What the cost model is to charge. It refers to this choice.
  [[nodiscard]] constexpr cost::prices prices() const noexcept {
    return {price_per_byte, price_per_collective, axis_prices, links ? &*links : nullptr};
  }
};

/// The number of dynamic-slices that each rewrite replaced.
struct rewrite_counts {
  int reduce_scatters = 0;  ///< By a reduce-scatter.
  int own_slices = 0;       ///< By the all-gather's own operand.
  int permuted_slices = 0;  ///< By a collective-permute.
  int padded_gathers = 0;   ///< By pieces that collective-permutes bring.

  /// Of all four rewrites together.
  [[nodiscard]] int total() const noexcept { return reduce_scatters + own_slices + permuted_slices + padded_gathers; }

  rewrite_counts& operator+=(const rewrite_counts& more) noexcept {
    reduce_scatters += more.reduce_scatters;
    own_slices += more.own_slices;
    permuted_slices += more.permuted_slices;
    padded_gathers += more.padded_gathers;
    return *this;
  }

  friend bool operator==(const rewrite_counts&, const rewrite_counts&) = default;
};

}  // namespace tessera::match
