// Which values a compiler fuses into their users, and which it stores.
//
//   a = add(x, y)      fused: all its users end up in the kernel of c
//   b = exp(a)         fused
//   c = divide(a, b)   stored: a dot reads it
#pragma once

#include <cstdint>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/ir/work.hpp>

namespace tessera::report::detail {

/// Whether a user can compute any element of the op's result for itself.
[[nodiscard]] constexpr bool is_fusible(opcode code) noexcept {
  return is_elementwise(code) || is_view(code) || is_device_id(code) || code == opcode::iota ||
         (only_moves_elements(code) && !updates_in_place(code));
}

/// Whether the op is one kernel, into which the ops before it are fused.
[[nodiscard]] constexpr bool ends_fusion(opcode code) noexcept {
  return updates_in_place(code) || code == opcode::reduce || code == opcode::reduce_window;
}

enum class demand : std::uint8_t {
  one_kernel,
  several_kernels,  ///< Each could compute it again.
  stored,
};

/// For each instruction, what its users ask of it.
[[nodiscard]] std::vector<demand> demands_of(const hlo::module& program);

}  // namespace tessera::report::detail
