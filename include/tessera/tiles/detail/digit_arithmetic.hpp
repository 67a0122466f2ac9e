// What every form of tile assignment computes with: dimensions and digits in any container.
//
// A transpose is itself a list of digits, of the position instead of the device. So transposing an iota composes
// two lists, and so does laying mesh axes over a device order.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <utility>

#include <tessera/support/detail/hash.hpp>
#include <tessera/support/result.hpp>
#include <tessera/support/small_vector.hpp>
#include <tessera/tiles/digit_list.hpp>
#include <tessera/tiles/int_span.hpp>

namespace tessera::detail {

using int_list = small_vector<int, 8>;
using digit_list = small_vector<digit, 6>;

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

[[nodiscard]] constexpr bool is_permutation(int_span permutation, int rank) noexcept {
  if (permutation.size() != rank) return false;
  // With as many entries as axes, it is enough that each axis occurs. They are looked for 64 at a time.
  for (int first = 0; first < rank; first += 64) {
    const unsigned count = rank - first < 64 ? rank - first : 64;
    std::uint64_t missing = ~std::uint64_t{0} >> (64 - count);
    for (const int axis : permutation) {
      const unsigned bit = static_cast<unsigned>(axis) - static_cast<unsigned>(first);
      if (bit < count) missing &= ~(std::uint64_t{1} << bit);
    }
    if (missing != 0) return false;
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
  for (const int axis : permutation) {
    if (sizes[axis] == 1) continue;
    int stride = 1;
    for (int minor = axis + 1; minor < sizes.size(); ++minor) stride *= sizes[minor];
    append_axis(digits, {sizes[axis], stride});
  }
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
/// be cut alike, or `digits` would get more than `capacity`.
template <class Digits>
constexpr bool append_composition(Digits& digits, axis_span outer, axis_span inner, int capacity = max_digits) {
  const digit_cutter cutter(outer);
  bool fits = true;
  const auto take = [&](digit piece) {
    fits = fits && (digits.size() < capacity || digits.back().stride == piece.span());
    if (fits) append_axis(digits, piece);
  };
  for (const digit part : inner) {
    if (!cutter.cut(part, take)) return false;
  }
  return fits;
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

/// As `joined`, but it grows the text once for many numbers.
/// Requires: no number is negative, and `open` and `close` have at most 4 characters.
constexpr void append_numbers(text& out, std::string_view open, int_span numbers, std::string_view close) {
  char buffer[128];
  std::size_t length = 0;
  for (const char character : open) buffer[length++] = character;
  for (const int& number : numbers) {
    if (length > sizeof buffer - 16) out << std::string_view(buffer, std::exchange(length, 0));
    if (&number != numbers.data()) buffer[length++] = ',';
    const auto value = static_cast<unsigned>(number);
    for (unsigned rest = value; rest >= 10; rest /= 10) ++length;
    std::size_t place = ++length;
    unsigned rest = value;
    do {
      buffer[--place] = static_cast<char>('0' + (rest % 10));
      rest /= 10;
    } while (rest != 0);
  }
  for (const char character : close) buffer[length++] = character;
  out << std::string_view(buffer, length);
}

/// Appends XLA's spelling of an iota's device order, as in `[2,4]T(1,0)`.
constexpr void append_iota_order(text& out, axis_span digits) {
  if (digits.size() <= 1) return append_numbers(out, "[", {index_count(digits)}, "]");
  int reshape[max_digits];
  int permutation[max_digits];
  for (std::size_t slot = 0; slot < digits.size(); ++slot) {
    int place = 0;
    for (const digit other : digits) place += other.stride > digits[slot].stride ? 1 : 0;
    reshape[place] = digits[slot].size;
    permutation[slot] = place;
  }
  append_numbers(out, "[", std::span(reshape, digits.size()), "]");
  append_numbers(out, "T(", std::span(permutation, digits.size()), ")");
}

/// Whether [dims]<=[reshape]T(permutation) is a tile assignment. bad_iota says why not.
[[nodiscard]] constexpr bool is_iota(int_span dims, int_span reshape, int_span permutation) noexcept {
  const int devices = count_or_zero(reshape);
  return devices != 0 && count_or_zero(dims) == devices && is_permutation(permutation, reshape.size());
}

[[gnu::cold]] constexpr error bad_iota(int_span dims, int_span reshape, int_span permutation) {
  const int devices = count_or_zero(reshape);
  if (devices == 0) return bad_sizes(reshape);
  if (count_or_zero(dims) != devices) return bad_tile_count(dims, devices);
  return bad_permutation(permutation, reshape.size());
}

/// A result made from `start` and then changed where it lies. Copying a value just written stalls the processor.
template <class T, class Start, class Change>
constexpr result<T> build_in_place(const Start& start, Change change) {
  result<T> made(start);
  change(*made);
  return made;
}

}  // namespace tessera::detail
