// What sites and links cost on one mesh, in closed form. The partitioner is a thousand times too slow to be asked.
#pragma once

#include <array>

#include <tessera/search/detail/sites.hpp>
#include <tessera/sharding/mesh.hpp>

namespace tessera::search::detail {

inline constexpr std::size_t max_axes = 6;

/// Of a site: the factor that each axis splits, or `copied`. Of an array: the dimension, `copied` or `partial`. Axes
/// that share a dimension split it in the mesh's order.
using axis_roles = std::array<int, max_axes>;

inline constexpr axis_roles unsplit{copied, copied, copied, copied, copied, copied};

/// What one device holds.
struct held_bytes {
  double arguments = 0;
  double temporaries = 0;  ///< All that it ever makes, so far more than its peak.
};

class estimates {
 public:
  /// It refers to the machine. Requires: there are at most max_axes sizes.
  estimates(std::span<const int> sizes, const cost::machine& cluster);

  [[nodiscard]] std::size_t axis_count() const noexcept { return axes_.size(); }

  [[nodiscard]] bool allows(const site& of, const axis_roles& factors) const noexcept;
  [[nodiscard]] double seconds_of(const site& of, const axis_roles& factors) const noexcept;
  [[nodiscard]] held_bytes bytes_of(const site& of, const axis_roles& factors) const noexcept;
  [[nodiscard]] double reshard_seconds(double bytes, const axis_roles& from, const axis_roles& to) const noexcept;

  [[nodiscard]] placement placement_of(const axis_roles& dims) const noexcept;

  /// An axis that splits a dimension only in part counts as `copied`.
  [[nodiscard]] axis_roles roles_in(const placement& where) const noexcept;

 private:
  struct price {
    double latency = 0;
    double per_byte = 0;  ///< Of the buffer that a device starts with.
    double members = 1;
  };

  [[nodiscard]] const price& price_of(cost::pattern kind, unsigned axes) const noexcept {
    return prices_[static_cast<std::size_t>(kind)][axes];
  }
  [[nodiscard]] std::int64_t tiles_of(int factor, const axis_roles& factors) const noexcept;

  /// The part of the site's work, or of one of its arrays, that the busiest device has.
  [[nodiscard]] double share_of(const site& of, const axis_roles& factors, const port* array) const noexcept;

  const cost::machine& cluster_;
  std::vector<digit> axes_;
  int devices_ = 1;
  std::array<std::array<price, 1U << max_axes>, cost::pattern_names.size()> prices_{};  ///< By the set of axes.
};

[[nodiscard]] inline axis_roles roles_at(const port& array, axis_roles factors) noexcept {
  for (int& each : factors) each = each == copied ? copied : array.roles[each];
  return factors;
}

}  // namespace tessera::search::detail
