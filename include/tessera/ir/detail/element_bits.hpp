// One element of a real type as the bits that a constant stores.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include <tessera/ir/element_type.hpp>
#include <tessera/ir/small_float.hpp>

namespace tessera::detail {

static_assert(std::endian::native == std::endian::little);

/// Requires: 1 <= count <= 64.
[[nodiscard]] constexpr std::uint64_t low_ones(int count) noexcept { return ~std::uint64_t{0} >> (64 - count); }

/// Requires, as does the next: an integer type or pred.
[[nodiscard]] constexpr std::uint64_t largest_integer(element_type type) noexcept {
  if (type == element_type::pred) return 1;
  return low_ones(bit_width(type)) >> (is_signed_integer(type) ? 1 : 0);
}
[[nodiscard]] constexpr std::int64_t smallest_integer(element_type type) noexcept {
  return is_signed_integer(type) ? static_cast<std::int64_t>(~largest_integer(type)) : 0;
}

[[nodiscard]] constexpr std::uint64_t float_to_bits(element_type type, double value) noexcept {
  if (type == element_type::f64) return std::bit_cast<std::uint64_t>(value);
  if (type == element_type::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return encode_float(type, value);
}

[[nodiscard]] constexpr double float_from_bits(element_type type, std::uint64_t bits) noexcept {
  if (type == element_type::f64) return std::bit_cast<double>(bits);
  const auto narrow = static_cast<std::uint32_t>(bits);
  return type == element_type::f32 ? std::bit_cast<float>(narrow) : decode_float(type, narrow);
}

inline void push_element(std::vector<std::byte>& bytes, element_type type, std::uint64_t bits) {
  bits &= low_ones(bit_width(type));
  for (int byte = 0; byte < byte_width(type); ++byte) bytes.push_back(static_cast<std::byte>(bits >> (8 * byte)));
}

[[nodiscard]] inline std::uint64_t load_element(const std::byte* bytes, element_type type) noexcept {
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, static_cast<std::size_t>(byte_width(type)));
  return bits;
}

}  // namespace tessera::detail
