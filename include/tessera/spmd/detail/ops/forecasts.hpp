// What each lowering tells the choice for the whole program beforehand (`forecast`, in op_rules.hpp). A forecast is
// defined beside its lowering, and shares its decisions.
#pragma once

#include <tessera/spmd/detail/ops/op_rules.hpp>

namespace tessera::detail::forecasts {

// by_rule.ipp
/// For a lowering that follows any strategy, and exchanges nothing itself.
[[nodiscard]] forecast by_rule() noexcept;
/// For one that does so unless a factor of the kind `exchanged` is split.
[[nodiscard]] forecast unless_exchanging() noexcept;

// movement.ipp
/// For slices, pads, reversals and concatenations.
[[nodiscard]] forecast movement(opcode code) noexcept;
[[nodiscard]] forecast reshape() noexcept;

// Each in the file of its op.
[[nodiscard]] forecast convolution() noexcept;
[[nodiscard]] forecast custom_call() noexcept;
[[nodiscard]] forecast dynamic_slice() noexcept;
[[nodiscard]] forecast reduce_window() noexcept;
[[nodiscard]] forecast select_and_scatter() noexcept;
[[nodiscard]] forecast sort() noexcept;

}  // namespace tessera::detail::forecasts
