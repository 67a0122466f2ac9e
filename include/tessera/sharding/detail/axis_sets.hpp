// Lists of digits as sets, from which parts of digits can be taken.
//
//   remove_axis({(8:1)}, (2:2))    leaves    (2:4)(2:1)
#pragma once

#include <tessera/sharding/axes.hpp>
#include <tessera/sharding/detail/digit_intervals.hpp>
#include <tessera/support/checked.hpp>
#include <tessera/support/small_vector.hpp>

namespace tessera::detail {

/// For lists that are made often and are mostly short: clearing an axis_list costs more than filling it.
using short_axis_list = small_vector<digit, 8>;

/// Whether some mesh has both as runs of its axes. Of 6 devices, (2:1) and (3:1) have none.
[[nodiscard]] constexpr bool on_one_mesh(digit a, digit b) noexcept {
  if (a == b) return true;
  if (!overlap(a, b)) return independent(a, b);
  const auto nested = [](int x, int y) { return x < y ? y % x == 0 : x % y == 0; };
  return nested(a.stride, b.stride) && nested(a.span(), b.span()) && nested(a.stride, b.span()) &&
         nested(a.span(), b.stride);
}

[[nodiscard]] constexpr bool is_on_mesh_of(digit axis, axis_span others) noexcept {
  for (const digit other : others) {
    if (!on_one_mesh(axis, other)) return false;
  }
  return true;
}

/// Whether the tiles of one list lie within those of the other.
[[nodiscard]] constexpr bool either_is_prefix(axis_span a, axis_span b) noexcept {
  const int shared = common_prefix_count(a, b);
  return shared == index_count(a) || shared == index_count(b);
}

/// Takes whatever `unwanted` covers out of `axes`.
/// Requires: it is on one mesh with those that it overlaps.
template <class Axes>
constexpr void remove_axis(Axes& axes, digit unwanted) {
  for (int slot = axes.size() - 1; slot >= 0; --slot) {
    const digit axis = axes[slot];
    if (!overlap(axis, unwanted)) continue;
    const digit gone = shared_part(axis, unwanted);
    axes.erase_at(slot);
    if (gone.stride != axis.stride) axes.insert_at(slot, {gone.stride / axis.stride, axis.stride});
    if (gone.span() != axis.span()) axes.insert_at(slot, {axis.span() / gone.span(), gone.span()});
  }
}

/// Takes digits with `count` indices in all out of `pool`, the earliest that serve, and hands each to `use`.
/// Requires: count divides index_count(pool).
template <class Axes, class Use>
constexpr void draw_axes(Axes& pool, int count, Use use) {
  for (int slot = 0; count > 1;) {
    const digit axis = pool[slot];
    const int size = gcd(axis.size, count);
    if (size == axis.size) {
      pool.erase_at(slot);
    } else {
      pool[slot++] = after_major_part(axis, size);
    }
    if (size > 1) use(major_part(axis, size));
    count /= size;
  }
}

}  // namespace tessera::detail
