// Integer arithmetic that reports overflow instead of wrapping.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>

#include <tessera/support/macros.hpp>

namespace tessera {

/// a + b, or nothing if the type cannot hold it.
/// Requires: a >= 0 and b >= 0.
template <std::integral T>
[[nodiscard]] constexpr std::optional<T> checked_add(T a, std::type_identity_t<T> b) noexcept {
  TESSERA_EXPECTS(a >= 0 && b >= 0);
  if (a > std::numeric_limits<T>::max() - b) return std::nullopt;
  return static_cast<T>(a + b);
}

/// a * b, or nothing if the type cannot hold it.
/// Requires: a >= 0 and b >= 0.
template <std::integral T>
[[nodiscard]] constexpr std::optional<T> checked_multiply(T a, std::type_identity_t<T> b) noexcept {
  TESSERA_EXPECTS(a >= 0 && b >= 0);
  constexpr T surely_fits = T{1} << (std::numeric_limits<T>::digits / 2);  // Spares most calls the division.
  if ((a >= surely_fits || b >= surely_fits) && b != 0 && a > std::numeric_limits<T>::max() / b) return std::nullopt;
  return static_cast<T>(a * b);
}

/// a / b, rounded up.
/// Requires: a >= 0 and b > 0.
template <std::integral T>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr T ceil_div(T a, std::type_identity_t<T> b) noexcept {
  TESSERA_EXPECTS(a >= 0 && b > 0);
  return static_cast<T>((a / b) + (a % b != 0 ? 1 : 0));
}

namespace detail {

// <numeric> has this too, but costs a tenth of a second in every file.
template <std::integral T>
[[nodiscard]] TESSERA_HOST_DEVICE constexpr T gcd(T a, std::type_identity_t<T> b) noexcept {
  while (b != 0) {
    const T rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

}  // namespace detail
}  // namespace tessera
