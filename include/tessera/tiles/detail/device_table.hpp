// A list of devices, with what is worked out once about it: its inverse, its hash and its iota form.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include <tessera/tiles/detail/digit_arithmetic.hpp>

namespace tessera::detail {

/// A heap sort. <algorithm> would double the time that these headers take to compile.
template <class T, class Less>
constexpr void sort(T* values, int count, Less less) {
  const auto sift_down = [&](int parent, int end) {
    while (parent < end / 2) {
      int child = (2 * parent) + 1;
      if (child + 1 < end && less(values[child], values[child + 1])) ++child;
      if (!less(values[parent], values[child])) return;
      std::swap(values[parent], values[child]);
      parent = child;
    }
  };
  for (int parent = (count / 2) - 1; parent >= 0; --parent) sift_down(parent, count);
  for (int end = count - 1; end > 0; --end) {
    std::swap(values[0], values[end]);
    sift_down(0, end);
  }
}

/// Clang cannot evaluate libstdc++ 12's vector<int>::resize(count) at compile time, but it can assign(count, 0).
template <class Integers>
constexpr void fill_with_zeros(Integers& values, int count) {
  if constexpr (requires { values.assign(count, 0); }) {
    values.assign(count, 0);
  } else {
    values.clear();
    values.resize(count);
  }
}

/// Sets an empty list to the `count` integers that write(int*) writes.
template <class Integers, class Write>
constexpr void write_integers(Integers& values, int count, Write write) {
  if constexpr (requires { values.reserve(count); }) {
    values.append_up_to(count, [&](int* first) {
      write(first);
      return first + count;
    });
  } else {
    values.resize(count);
    write(values.data());
  }
}

/// Whether digits spell a permutation of 0..n-1. If so, they are put in the empty list `digits`.
template <class Digits>
[[nodiscard]] constexpr bool recover_digits(int_span devices, Digits& digits) {
  if (devices[0] != 0) return false;
  for (int block = 1; block < devices.size();) {
    // The first `block` devices are spelled. The next digit repeats them at a constant stride.
    const std::int64_t stride = devices[block];
    const int blocks = devices.size() / block;
    int size = 2;
    while (size < blocks && devices[size * block] == size * stride) ++size;
    if (blocks % size != 0) return false;
    for (int position = block; position < size * block; ++position) {
      if (devices[position] != devices[position - block] + stride) return false;
    }
    digits.insert_at(0, {size, static_cast<int>(stride)});
    block *= size;
  }
  return true;
}

/// Whether `devices` are 0..n-1 in some order. If so, `positions` becomes the inverse.
/// Requires: `positions` has a zero for each device.
[[nodiscard]] constexpr bool invert_dense(int_span devices, int* positions) noexcept {
  int overwritten = 0;  // Position 0 is written last, so what a repeated device overwrites is not zero.
  for (int position = devices.size() - 1; position >= 0; --position) {
    const auto device = static_cast<unsigned>(devices[position]);
    if (device >= static_cast<unsigned>(devices.size())) return false;
    overwritten |= std::exchange(positions[device], position);
  }
  return overwritten == 0;
}

/// Fills `by_device` with the positions of `devices` in order of device, and says whether those are 0..n-1. A
/// negative or repeated device is an error.
template <class Integers>
constexpr result<bool> index_devices(int_span devices, Integers& by_device) {
  const int count = devices.size();
  fill_with_zeros(by_device, count);
  int* const positions = by_device.data();
  if (invert_dense(devices, positions)) return true;
  for (int position = 0; position < count; ++position) {
    if (devices[position] < 0) return invalid_input("device ", devices[position], " is negative");
    positions[position] = position;
  }
  detail::sort(positions, count, [&](int a, int b) { return devices[a] < devices[b]; });
  for (int slot = 1; slot < count; ++slot) {
    const int device = devices[positions[slot]];
    if (device == devices[positions[slot - 1]]) return invalid_input("device ", device, " is named twice");
  }
  return false;
}

template <class Integers, class Digits>
struct device_table {
  Integers devices;
  Integers by_device;  // Positions, in order of device.
  Digits digits;       // Empty unless is_iota.
  std::uint64_t hash = 0;
  bool is_dense = false;  // The devices are 0..n-1, so by_device is the inverse.
  bool is_iota = false;

  /// Works out the rest from `devices`, which must not be empty.
  constexpr result<void> complete() {
    TESSERA_TRY_ASSIGN(is_dense, index_devices(devices, by_device));
    is_iota = is_dense && recover_digits(devices, digits);
    if (!is_iota) digits.clear();
    hash = is_iota ? hash_digits(digits) : hash_devices(devices);
    return {};
  }

  /// Makes a new table that of an iota. Nothing needs checking, and the inverse is an iota too.
  constexpr void assign_iota(axis_span spelled) {
    digit_list inverse(static_cast<int>(spelled.size()), digit{});
    int count = 1;
    for (std::size_t slot = spelled.size(); slot-- > 0; count *= spelled[slot].size) {
      inverse[place_in_device(spelled, spelled[slot])] = {spelled[slot].size, count};
    }
    write_integers(devices, count, [&](int* first) { write_devices(spelled, first); });
    write_integers(by_device, count, [&](int* first) { write_devices(inverse, first); });
    for (const digit axis : spelled) digits.push_back(axis);
    hash = hash_digits(spelled);
    is_dense = is_iota = true;
  }

  [[nodiscard]] constexpr bool same_devices(const device_table& other) const noexcept {
    if (this == &other) return true;
    if (hash != other.hash || devices.size() != other.devices.size()) return false;
    if (is_iota && other.is_iota) return digits == other.digits;
    if (std::is_constant_evaluated()) return devices == other.devices;
    return __builtin_memcmp(devices.data(), other.devices.data(), sizeof(int) * devices.size()) == 0;
  }

  [[nodiscard]] constexpr std::optional<int> find(int device) const noexcept {
    const int count = static_cast<int>(devices.size());
    if (is_dense) return 0 <= device && device < count ? std::optional<int>(by_device[device]) : std::nullopt;
    int low = 0;
    for (int high = count; low < high;) {
      const int middle = low + ((high - low) / 2);
      if (devices[by_device[middle]] < device) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low < count && devices[by_device[low]] == device ? std::optional<int>(by_device[low]) : std::nullopt;
  }

  [[nodiscard]] constexpr std::optional<axis_span> iota_digits() const noexcept {
    return is_iota ? std::optional<axis_span>(digits) : std::nullopt;
  }
};

}  // namespace tessera::detail
