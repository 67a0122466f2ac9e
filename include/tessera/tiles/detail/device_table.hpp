// A list of devices, with what is worked out once about it: its inverse, its hash and its iota form.
#pragma once

#include <cstdint>
#include <optional>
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
    values.resize(count);
  }
}

/// The digits that spell a permutation of 0..n-1, if any do.
[[nodiscard]] constexpr std::optional<axis_list> recover_digits(int_span devices) noexcept {
  if (devices[0] != 0) return std::nullopt;
  axis_list digits;
  for (int block = 1; block < devices.size();) {
    // The first `block` devices are spelled. The next digit repeats them at a constant stride.
    const std::int64_t stride = devices[block];
    const int blocks = devices.size() / block;
    int size = 2;
    while (size < blocks && devices[size * block] == size * stride) ++size;
    if (blocks % size != 0) return std::nullopt;
    for (int position = block; position < size * block; ++position) {
      if (devices[position] != devices[position - block] + stride) return std::nullopt;
    }
    digits.insert_at(0, {size, static_cast<int>(stride)});
    block *= size;
  }
  return digits;
}

/// Fills `by_device` with the positions of `devices` in order of device, and says whether those are 0..n-1. A
/// negative or repeated device is an error.
template <class Integers>
constexpr result<bool> index_devices(int_span devices, Integers& by_device) {
  const int count = devices.size();
  const auto repeated = [](int device) { return invalid_input("device ", device, " is named twice"); };
  bool dense = true;
  for (const int device : devices) {
    if (device < 0) return invalid_input("device ", device, " is negative");
    dense = dense && device < count;
  }
  fill_with_zeros(by_device, count);
  int* const positions = by_device.data();
  for (int position = 0; position < count; ++position) positions[dense ? devices[position] : position] = position;
  if (dense) {
    for (int position = 0; position < count; ++position) {
      if (positions[devices[position]] != position) return repeated(devices[position]);
    }
    return true;
  }
  detail::sort(positions, count, [&](int a, int b) { return devices[a] < devices[b]; });
  for (int slot = 1; slot < count; ++slot) {
    if (devices[positions[slot - 1]] == devices[positions[slot]]) return repeated(devices[positions[slot]]);
  }
  return false;
}

template <class Integers>
struct device_table {
  Integers devices;
  Integers by_device;  // Positions, in order of device.
  axis_list digits;    // If is_iota.
  std::uint64_t hash = 0;
  bool is_dense = false;  // The devices are 0..n-1, so by_device is the inverse.
  bool is_iota = false;

  /// Requires: `list` is not empty.
  static constexpr result<device_table> make(Integers list) {
    device_table table{.devices = std::move(list)};
    TESSERA_TRY_ASSIGN(table.is_dense, index_devices(table.devices, table.by_device));
    const std::optional<axis_list> spelled = table.is_dense ? recover_digits(table.devices) : std::nullopt;
    table.is_iota = spelled.has_value();
    if (spelled) table.digits = *spelled;
    table.hash = spelled ? hash_digits(*spelled) : hash_integers(0, table.devices);
    return table;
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
