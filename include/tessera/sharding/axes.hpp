// Lists of digits that split one dimension, or that number the members of a group.
//
// A list is read major to minor, so (2:1)(4:2) gives device 5 the index 1 * 4 + 2. Lists are kept merged:
// (2:4)(4:1) is stored as (8:1). A prefix may end inside a digit: (2:4) is a prefix of (8:1).
#pragma once

#include <cstddef>

#include <tessera/support/checked.hpp>
#include <tessera/tiles/digit_list.hpp>

namespace tessera {

/// The leading part of `axis` that has `size` values.
/// Requires: size divides axis.size.
[[nodiscard]] constexpr digit major_part(digit axis, int size) noexcept { return {size, axis.span() / size}; }

/// What is left of `axis` without major_part(axis, size).
[[nodiscard]] constexpr digit after_major_part(digit axis, int size) noexcept {
  return {axis.size / size, axis.stride};
}

/// Whether the two are distinct digits of one mesh, so that an array may use both.
[[nodiscard]] constexpr bool independent(digit a, digit b) noexcept {
  return a.stride >= b.stride ? a.stride % b.span() == 0 : b.stride % a.span() == 0;
}

/// The longest leading part of `axis` that is independent of all of `others`. Its size is 1 if there is none.
[[nodiscard]] constexpr digit independent_part(digit axis, axis_span others) noexcept {
  for (const digit other : others) {
    if (axis.size == 1 || independent(axis, other)) continue;
    const bool reaches_above = axis.span() % other.span() == 0;
    axis = major_part(axis, reaches_above ? detail::gcd(axis.size, axis.span() / other.span()) : 1);
  }
  return axis;
}

/// The number of indices of the longest common prefix of two merged lists.
[[nodiscard]] constexpr int common_prefix_count(axis_span a, axis_span b) noexcept {
  int count = 1;
  for (std::size_t index = 0; index < a.size() && index < b.size(); ++index) {
    if (a[index] != b[index]) {
      return a[index].span() == b[index].span() ? count * detail::gcd(a[index].size, b[index].size) : count;
    }
    count *= a[index].size;
  }
  return count;
}

/// Whether every tile of `whole` lies within the tile that `prefix` gives the same device.
[[nodiscard]] constexpr bool is_prefix(axis_span prefix, axis_span whole) noexcept {
  return common_prefix_count(prefix, whole) == index_count(prefix);
}

}  // namespace tessera
