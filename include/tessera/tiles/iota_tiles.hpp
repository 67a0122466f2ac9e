// Iota tile assignments: which device holds which tile, without a table.
//
// A tile's row-major position is read as a mixed-radix number. Each digit has a size and a stride, and the device is
// the sum of digit times stride:
//
//   [4,2]<=[2,4]T(1,0)    digits (4:1)(2:4)    devices 0 4 1 5 2 6 3 7
//
// Digits are kept merged and unused slots zero, so equal assignments are equal template arguments. Orders that
// digits cannot express are in materialized_tiles.hpp, and tile_assignment.hpp holds an iota of any size.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include <tessera/support/inline_vector.hpp>
#include <tessera/support/result.hpp>
#include <tessera/tiles/detail/digit_arithmetic.hpp>
#include <tessera/tiles/tiling.hpp>

namespace tessera {

/// The default value has no dimensions, and one tile on device 0. The members are public only because a structural
/// type's must be: make values with make_iota_tiles or a literal.
template <int MaxRank, int MaxDigits>
struct basic_iota_tiles {
  static constexpr int rank_capacity = MaxRank;
  static constexpr int digit_capacity = MaxDigits;

  inline_vector<int, MaxRank> dims;
  inline_vector<digit, MaxDigits> digits;

  [[nodiscard]] TESSERA_HOST_DEVICE friend constexpr bool operator==(const basic_iota_tiles& a,
                                                                     const basic_iota_tiles& b) noexcept {
    return a.dims == b.dims && a.digits == b.digits;
  }
};

using iota_tiles = basic_iota_tiles<12, 16>;

template <int MaxRank, int MaxDigits>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr int_span tile_dims(
    const basic_iota_tiles<MaxRank, MaxDigits>& tiles) noexcept {
  return tiles.dims;
}

template <int MaxRank, int MaxDigits>
[[nodiscard]] constexpr std::optional<axis_span> iota_digits(
    const basic_iota_tiles<MaxRank, MaxDigits>& tiles) noexcept {
  return axis_span(tiles.digits);
}

template <int MaxRank, int MaxDigits>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr int device_count(
    const basic_iota_tiles<MaxRank, MaxDigits>& tiles) noexcept {
  int count = 1;
  for (const digit axis : tiles.digits) count *= axis.size;
  return count;
}

template <int MaxRank, int MaxDigits>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr bool uses_device(const basic_iota_tiles<MaxRank, MaxDigits>& tiles,
                                                             int device) noexcept {
  return 0 <= device && device < device_count(tiles);
}

/// The device that holds the tile at a row-major position.
/// Requires: 0 <= position < device_count(tiles).
template <int MaxRank, int MaxDigits>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr int device_at(const basic_iota_tiles<MaxRank, MaxDigits>& tiles,
                                                          int position) noexcept {
  TESSERA_EXPECTS(0 <= position && position < device_count(tiles));
  return device_with_index(tiles.digits, position);
}

/// The row-major position of the tile that `device` holds.
/// Requires: uses_device(tiles, device).
/// Law: position_of(t, device_at(t, p)) == p for every position p.
template <int MaxRank, int MaxDigits>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr int position_of(const basic_iota_tiles<MaxRank, MaxDigits>& tiles,
                                                            int device) noexcept {
  TESSERA_EXPECTS(uses_device(tiles, device));
  int position = 0;
  for (const digit axis : tiles.digits) position = (position * axis.size) + axis.of(device);
  return position;
}

template <int MaxRank, int MaxDigits>
constexpr void append_to(text& out, const basic_iota_tiles<MaxRank, MaxDigits>& tiles) {
  detail::append_numbers(out, "[", tiles.dims, "]<=");
  detail::append_iota_order(out, tiles.digits);
}

namespace detail {

[[gnu::cold]] constexpr error beyond_capacity(int rank, int digits) {
  return unsupported("this type cannot hold an iota of ", rank, " dimensions and ", digits, " digits")
      .with_note("tile_assignment holds any iota, and basic_iota_tiles takes other capacities");
}

template <class T, int Capacity, class Range>
constexpr void assign(inline_vector<T, Capacity>& values, const Range& source) noexcept {
  values.resize(static_cast<int>(source.size()));
  T* next = values.data();
  for (const T value : source) *next++ = value;
}

// Not const, so that g++ copies it instead of clearing a new value with `rep stos`, which is slow to start.
template <class Iota>
inline constinit Iota blank_iota{};

template <class Iota, class Fill>
constexpr result<Iota> build_iota(int_span dims, Fill fill_digits) {
  const auto fill = [&](Iota& tiles) {
    assign(tiles.dims, dims);
    fill_digits(tiles.digits);
  };
  if (std::is_constant_evaluated()) return build_in_place<Iota>(std::in_place, fill);
  return build_in_place<Iota>(blank_iota<Iota>, fill);
}

template <class Iota>
constexpr result<Iota> fit_iota(int_span dims, axis_span digits) {
  const int count = static_cast<int>(digits.size());
  if (dims.size() > Iota::rank_capacity || count > Iota::digit_capacity) return beyond_capacity(dims.size(), count);
  return build_iota<Iota>(dims, [&](auto& own) { assign(own, digits); });
}

}  // namespace detail

/// `[dims]<=[reshape]T(permutation)`: the devices 0..n-1 are viewed with the shape `reshape`, transposed so that
/// axis i is the old axis permutation[i], and viewed with the shape `dims`.
template <class Iota = iota_tiles>
constexpr result<Iota> make_iota_tiles(int_span dims, int_span reshape, int_span permutation) {
  if (!detail::is_iota(dims, reshape, permutation)) return detail::bad_iota(dims, reshape, permutation);
  if (dims.size() <= Iota::rank_capacity && reshape.size() <= Iota::digit_capacity) {
    return detail::build_iota<Iota>(dims,
                                    [&](auto& digits) { detail::append_transpose(digits, reshape, permutation); });
  }
  axis_list digits;  // They may yet fit, once they are merged.
  detail::append_transpose(digits, reshape, permutation);
  return detail::fit_iota<Iota>(dims, digits);
}

/// `[dims]<=[n]`: the devices in their own order.
template <class Iota = iota_tiles>
constexpr result<Iota> make_iota_tiles(int_span dims) {
  const digit all{detail::count_or_zero(dims), 1};
  if (all.size == 0) return detail::bad_sizes(dims);
  return detail::fit_iota<Iota>(dims, axis_span(&all, all.size == 1 ? 0 : 1));
}

/// The iota that equals `tiles`, or an error if their order is no iota's.
template <class Iota = iota_tiles, tiling Tiles>
constexpr result<Iota> to_iota_tiles(const Tiles& tiles) {
  const std::optional<axis_span> digits = iota_digits(tiles);
  if (!digits) return invalid_input("no iota spells this order of devices");
  return detail::fit_iota<Iota>(tile_dims(tiles), *digits);
}

/// The same devices in the same order, on a grid of `dims`.
template <int MaxRank, int MaxDigits>
constexpr result<basic_iota_tiles<MaxRank, MaxDigits>> reshaped(const basic_iota_tiles<MaxRank, MaxDigits>& tiles,
                                                                int_span dims) {
  using iota = basic_iota_tiles<MaxRank, MaxDigits>;
  if (detail::count_or_zero(dims) != device_count(tiles)) return detail::bad_tile_count(dims, device_count(tiles));
  if (dims.size() > MaxRank) return detail::beyond_capacity(dims.size(), tiles.digits.size());
  return detail::build_in_place<iota>(tiles, [&](iota& copy) { detail::assign(copy.dims, dims); });
}

/// The grid whose dimension i is the old dimension permutation[i]. It is empty if this type cannot spell that; the
/// transpose of a tile_assignment always exists.
template <int MaxRank, int MaxDigits>
constexpr result<std::optional<basic_iota_tiles<MaxRank, MaxDigits>>> transposed(
    const basic_iota_tiles<MaxRank, MaxDigits>& tiles, int_span permutation) {
  using iota = basic_iota_tiles<MaxRank, MaxDigits>;
  if (!detail::is_permutation(permutation, tiles.dims.size())) {
    return detail::bad_permutation(permutation, tiles.dims.size());
  }
  return detail::build_in_place<std::optional<iota>>(tiles, [&](std::optional<iota>& moved) {
    for (int dim = 0; dim < permutation.size(); ++dim) moved->dims[dim] = tiles.dims[permutation[dim]];
    inline_vector<digit, MaxRank> order;
    detail::append_transpose(order, tiles.dims, permutation);
    moved->digits.clear();
    if (!detail::append_composition(moved->digits, tiles.digits, order, MaxDigits)) moved.reset();
  });
}

}  // namespace tessera
