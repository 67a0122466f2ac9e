#pragma once

#include <cstdint>

#include <tessera/support/macros.hpp>

namespace tessera::detail {

/// Folds `value` into `seed`. Every bit of the answer is usable, so tables may mask it.
[[nodiscard]] TESSERA_HOST_DEVICE constexpr std::uint64_t hash_mix(std::uint64_t seed, std::uint64_t value) noexcept {
  const std::uint64_t product = (seed + value + 0x632be59bd9b4e019U) * 0x9e3779b97f4a7c15U;
  return product ^ (product >> 32U);
}

template <class Integers>
[[nodiscard]] constexpr std::uint64_t hash_integers(std::uint64_t seed, const Integers& values) noexcept {
  for (const auto value : values) seed = hash_mix(seed, static_cast<std::uint64_t>(value));
  return hash_mix(seed, static_cast<std::uint64_t>(values.size()));
}

}  // namespace tessera::detail
