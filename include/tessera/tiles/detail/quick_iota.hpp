// The common cases of making, reshaping and transposing an iota, each in one or two passes over fixed arrays.
//
// Each function returns false for bad input and for the rare valid input, and leaves the rest to the general way
// (build_quickly). `Iota` is a basic_iota_tiles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include <tessera/tiles/detail/digit_arithmetic.hpp>

namespace tessera::detail {

// Not const, so that g++ copies it instead of clearing a new value with `rep stos`, which is slow to start.
template <class T>
inline constinit T blank_in_memory{};

template <class T>
inline constexpr T blank_constant{};

/// The default value, to copy from.
template <class T>
[[nodiscard]] constexpr const T& blank() noexcept {
  return std::is_constant_evaluated() ? blank_constant<T> : blank_in_memory<T>;
}

#ifndef __CUDACC__
/// memcmp as a few vector operations in a row. g++ calls the library for this much, which takes twice as long.
template <class T>
[[nodiscard]] bool same_bytes(const T& a, const T& b) noexcept {
  using chunk = std::uint64_t __attribute__((vector_size(16)));
  static_assert(std::has_unique_object_representations_v<T> && sizeof(T) >= sizeof(chunk));
  const auto difference_at = [&](std::size_t offset) {
    chunk left;
    chunk right;
    __builtin_memcpy(&left, reinterpret_cast<const char*>(&a) + offset, sizeof left);
    __builtin_memcpy(&right, reinterpret_cast<const char*>(&b) + offset, sizeof right);
    return left ^ right;
  };
  constexpr std::size_t last = sizeof(T) - sizeof(chunk);
  chunk difference = difference_at(last);
#pragma GCC unroll 16
  for (std::size_t offset = 0; offset < last; offset += sizeof(chunk)) difference |= difference_at(offset);
  return (difference[0] | difference[1]) == 0;
}
#endif

/// As append_axis on an empty list, but the last digit stays in registers.
class digit_writer {
 public:
  constexpr explicit digit_writer(digit* slots) noexcept : slots_(slots) {}

  /// Requires: axis.size > 1.
  constexpr void add(digit axis) noexcept {
    if (last_.stride == axis.span()) {
      axis.size *= last_.size;
    } else {
      ++count_;
    }
    slots_[count_ - 1] = last_ = axis;
  }

  [[nodiscard]] constexpr int count() const noexcept { return count_; }

 private:
  digit* slots_;
  digit last_;
  int count_ = 0;
};

/// Multiplies `count` by `size`, and says whether that is still a count of devices.
[[nodiscard]] constexpr bool scale_count(std::int64_t& count, int size) noexcept {
  count *= size;
  return static_cast<std::uint64_t>(count - 1) < std::numeric_limits<int>::max();
}

/// Sets the dimensions, if they are valid and make `devices` tiles.
/// Requires: `tiles` has no dimensions.
template <class Iota>
[[nodiscard]] constexpr bool try_set_dims(Iota& tiles, int_span dims, std::int64_t devices) noexcept {
  if (dims.size() > Iota::rank_capacity) return false;
  std::int64_t count = 1;
  int* next = tiles.dims.slots_;
  for (const int size : dims) {
    if (!scale_count(count, size)) return false;
    *next++ = size;
  }
  tiles.dims.count_ = dims.size();
  return count == devices;
}

/// Requires: `tiles` is blank.
template <class Iota>
[[nodiscard]] constexpr bool try_make(Iota& tiles, int_span dims, int_span reshape, int_span permutation) noexcept {
  const int axes = reshape.size();
  if (axes > Iota::digit_capacity || permutation.size() != axes) return false;
  int strides[Iota::digit_capacity];  // 0 once the axis is taken.
  std::int64_t devices = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int>(devices);
    if (!scale_count(devices, reshape[axis])) return false;
  }
  digit_writer digits(tiles.digits.slots_);
  for (const int axis : permutation) {
    if (static_cast<unsigned>(axis) >= static_cast<unsigned>(axes) || strides[axis] == 0) return false;
    const digit next{reshape[axis], std::exchange(strides[axis], 0)};
    if (next.size != 1) digits.add(next);
  }
  tiles.digits.count_ = digits.count();
  return try_set_dims(tiles, dims, devices);
}

/// Requires: `to` is blank.
template <class Iota>
[[nodiscard]] constexpr bool try_reshape(const Iota& from, int_span dims, Iota& to) noexcept {
  to.digits = from.digits;
  return try_set_dims(to, dims, index_count(from.digits));
}

/// For dimensions that are made of whole digits and whole factors of digits.
/// Requires: `to` is blank.
template <class Iota>
[[nodiscard]] constexpr bool try_transpose(const Iota& from, int_span permutation, Iota& to) noexcept {
  const int rank = from.dims.size();
  if (permutation.size() != rank) return false;

  // The digits, cut at the ends of the dimensions, minor to major. Dimension d has those from ends[d + 1] to ends[d].
  int sizes[Iota::rank_capacity + Iota::digit_capacity];
  int strides[Iota::rank_capacity + Iota::digit_capacity];
  int ends[Iota::rank_capacity + 1];
  int pieces = ends[rank] = 0;
  const digit* unread = from.digits.end();
  digit rest{1, 0};
  for (int dim = rank - 1; dim >= 0; --dim) {
    for (int missing = from.dims[dim]; missing > 1; ++pieces) {
      if (rest.size == 1) rest = *--unread;
      strides[pieces] = rest.stride;
      if (missing == rest.size) {
        sizes[pieces] = missing;
        missing = rest.size = 1;
        continue;
      }
      const int size = sizes[pieces] = missing < rest.size ? missing : rest.size;
      if (missing % size != 0 || rest.size % size != 0) return false;
      missing /= size;
      rest = {rest.size / size, rest.stride * size};
    }
    ends[dim] = pieces;
  }
  if (pieces > Iota::digit_capacity || !is_permutation(permutation, rank)) return false;

  digit_writer digits(to.digits.slots_);
  int* next = to.dims.slots_;
  for (const int dim : permutation) {
    *next++ = from.dims[dim];
    for (int piece = ends[dim] - 1; piece >= ends[dim + 1]; --piece) digits.add({sizes[piece], strides[piece]});
  }
  to.dims.count_ = rank;
  to.digits.count_ = digits.count();
  return true;
}

}  // namespace tessera::detail
