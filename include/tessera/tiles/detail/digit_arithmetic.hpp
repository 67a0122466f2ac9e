// What every form of tile assignment computes with: dimensions and digits in any container.
//
// A transpose is itself a list of digits, of the position instead of the device. So transposing an iota composes
// two lists, and so does laying mesh axes over a device order.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include <tessera/support/detail/hash.hpp>
#include <tessera/support/result.hpp>
#include <tessera/support/small_vector.hpp>
#include <tessera/tiles/digit_list.hpp>
#include <tessera/tiles/int_span.hpp>

namespace tessera::detail {

using int_list = small_vector<int, 8>;
using digit_list = small_vector<digit, 8>;

/// The product of `sizes`, or 0 unless all are positive and it fits in an int.
[[nodiscard]] constexpr int count_or_zero(int_span sizes) noexcept {
  std::int64_t count = 1;
  for (const int size : sizes) {
    count *= size;
    if (count <= 0 || count > std::numeric_limits<int>::max()) return 0;
  }
  return static_cast<int>(count);
}

[[gnu::cold]] constexpr error bad_sizes(int_span sizes) {
  for (const int size : sizes) {
    if (size <= 0) return invalid_input("the sizes [", joined(sizes), "] must all be positive");
  }
  return invalid_input("the sizes [", joined(sizes), "] multiply to more than ", std::numeric_limits<int>::max());
}

[[gnu::cold]] constexpr error bad_tile_count(int_span dims, std::int64_t devices) {
  const int tiles = count_or_zero(dims);
  if (tiles == 0) return bad_sizes(dims);
  const text factors = dims.size() > 1 ? concat(joined(dims, " x "), " = ") : text();
  return invalid_input("the assignment has ", factors.view(), tiles, " tiles but names ", devices, " devices")
      .with_note("the tile counts must multiply to the device count, as in [4,2]<=[8]");
}

constexpr result<void> check_tile_count(int_span dims, std::int64_t devices) {
  if (devices == 0 || count_or_zero(dims) != devices) return bad_tile_count(dims, devices);
  return {};
}

[[nodiscard]] constexpr bool is_permutation(int_span permutation, int rank) {
  if (permutation.size() != rank) return false;
  small_vector<bool, 32> seen(rank, false);
  for (const int axis : permutation) {
    if (axis < 0 || axis >= rank || std::exchange(seen[axis], true)) return false;
  }
  return true;
}

[[gnu::cold]] constexpr error bad_permutation(int_span permutation, int rank) {
  return invalid_input("(", joined(permutation), ") is not a permutation of ", rank, " axes")
      .with_note("name each axis once, counting from 0, as in [2,4]T(1,0)");
}

/// Appends the digits that read a row-major array of `sizes` in the order of its transpose.
template <class Digits>
constexpr void append_transpose(Digits& digits, int_span sizes, int_span permutation) {
  small_vector<int, 16> strides(sizes.size(), 1);
  for (int axis = sizes.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  for (const int axis : permutation) append_axis(digits, {sizes[axis], strides[axis]});
}

/// Cuts an iota's digits at given positions.
class digit_cutter {
 public:
  constexpr explicit digit_cutter(axis_span digits) noexcept : digits_(digits) {
    weights_[digits.size()] = 1;
    for (std::size_t slot = digits.size(); slot > 0; --slot)
      weights_[slot - 1] = weights_[slot] * digits[slot - 1].size;
  }

  /// Passes `take` the digits of the device, major to minor, that make up the digit `part` of the position. False
  /// if an end of `part` falls where no digit can be cut.
  template <class Take>
  constexpr bool cut(digit part, Take take) const {
    const int part_span = part.span();
    for (std::size_t slot = 0; slot < digits_.size() && weights_[slot] > part.stride; ++slot) {
      const int top = weights_[slot];
      const int bottom = weights_[slot + 1];
      const int high = top < part_span ? top : part_span;
      const int low = bottom > part.stride ? bottom : part.stride;
      if (low >= high) continue;
      if (high == top && low == bottom) {
        take(digits_[slot]);
      } else if (top % high == 0 && high % low == 0 && low % bottom == 0) {
        take(digit{high / low, digits_[slot].stride * (low / bottom)});
      } else {
        return false;
      }
    }
    return true;
  }

 private:
  axis_span digits_;
  int weights_[max_digits + 1];  // Digit i covers the positions from weights_[i + 1] up to weights_[i].
};

/// Appends the digits of p -> device_with_index(outer, device_with_index(inner, p)). False if the two lists cannot
/// be cut alike.
template <class Digits>
constexpr bool append_composition(Digits& digits, axis_span outer, axis_span inner) {
  const digit_cutter cutter(outer);
  const auto take = [&](digit piece) { append_axis(digits, piece); };
  for (const digit part : inner) {
    if (!cutter.cut(part, take)) return false;
  }
  return true;
}

/// Calls visit(position, device) in order of position, until it returns false. It divides nothing.
template <class Visit>
constexpr bool walk_digits(axis_span digits, Visit&& visit) {
  if (digits.empty()) return visit(0, 0);
  const digit minor = digits.back();
  int values[max_digits] = {};
  for (int position = 0, base = 0;;) {
    for (int value = 0; value < minor.size; ++value) {
      if (!visit(position++, base + (value * minor.stride))) return false;
    }
    std::size_t slot = digits.size() - 1;
    for (; slot > 0 && values[slot - 1] == digits[slot - 1].size - 1; --slot) {
      base -= std::exchange(values[slot - 1], 0) * digits[slot - 1].stride;
    }
    if (slot == 0) return true;
    ++values[slot - 1];
    base += digits[slot - 1].stride;
  }
}

[[nodiscard]] constexpr std::uint64_t hash_digits(axis_span digits) noexcept {
  std::uint64_t seed = 0;
  for (const auto [size, stride] : digits) {
    seed = hash_mix(seed, (static_cast<std::uint64_t>(size) << 32U) | static_cast<std::uint64_t>(stride));
  }
  return seed;
}

/// Appends XLA's spelling of an iota's device order, as in `[2,4]T(1,0)`.
constexpr void append_iota_order(text& out, axis_span digits) {
  if (digits.size() <= 1) {
    out << '[' << index_count(digits) << ']';
    return;
  }
  inline_vector<int, max_digits> reshape;
  inline_vector<int, max_digits> permutation;
  reshape.resize(static_cast<int>(digits.size()));
  for (const digit axis : digits) {
    int place = 0;
    for (const digit other : digits) place += other.stride > axis.stride ? 1 : 0;
    reshape[place] = axis.size;
    permutation.push_back(place);
  }
  out << '[' << joined(reshape) << "]T(" << joined(permutation) << ')';
}

/// Appends the digits of [reshape]T(permutation), which must have as many devices as `dims` has tiles.
template <class Digits>
constexpr result<void> append_iota(Digits& digits, int_span dims, int_span reshape, int_span permutation) {
  const int devices = count_or_zero(reshape);
  if (devices == 0) return bad_sizes(reshape);
  if (count_or_zero(dims) != devices) return bad_tile_count(dims, devices);
  if (!is_permutation(permutation, reshape.size())) return bad_permutation(permutation, reshape.size());
  append_transpose(digits, reshape, permutation);
  return {};
}

}  // namespace tessera::detail
