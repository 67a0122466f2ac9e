// Single elements of any type, for code in which speed does not matter much.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include <tessera/ir/small_float.hpp>

namespace tessera::detail {

/// Requires: a type of at most 64 bits, here and below.
[[nodiscard]] inline std::uint64_t load_bits(element_type type, const std::byte* element) noexcept {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, static_cast<std::size_t>(byte_width(type)));
  return bits;
}

/// Keeps as many low bits as the type has.
inline void store_bits(element_type type, std::byte* element, std::uint64_t bits) noexcept {
  bits &= ~std::uint64_t{0} >> (64 - bit_width(type));
  std::memcpy(element, &bits, static_cast<std::size_t>(byte_width(type)));
}

/// Requires: is_floating(type), here and below.
[[nodiscard]] inline double load_float(element_type type, const std::byte* element) noexcept {
  const std::uint64_t bits = load_bits(type, element);
  if (type == element_type::f64) return std::bit_cast<double>(bits);
  const auto low = static_cast<std::uint32_t>(bits);
  return type == element_type::f32 ? std::bit_cast<float>(low) : decode_float(type, low);
}

inline void store_float(element_type type, std::byte* element, double value) noexcept {
  if (type == element_type::f64) {
    store_bits(type, element, std::bit_cast<std::uint64_t>(value));
  } else if (type == element_type::f32) {
    store_bits(type, element, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  } else {
    store_bits(type, element, encode_float(type, value));
  }
}

}  // namespace tessera::detail
