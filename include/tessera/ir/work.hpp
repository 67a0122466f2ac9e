// What an op costs the device that runs it, for cost::machine to turn into seconds.
//
// A compiler fuses elementwise ops and views into their users. So such an op costs memory traffic only where its result
// is stored: in exp(a + b), read by a dot, the add is free, and the exp writes its result for the dot to read.
#pragma once

#include <tessera/cost/machine.hpp>
#include <tessera/ir/element_type.hpp>
#include <tessera/ir/opcode.hpp>

namespace tessera {

/// Whether the op only changes where its users read, and so never touches an element itself.
[[nodiscard]] constexpr bool is_view(opcode code) noexcept {
  return renames_dimensions(code) || reinterprets_shape(code) || code == opcode::broadcast || code == opcode::slice ||
         code == opcode::dynamic_slice;
}

/// Whether the op writes its last array into its first, which it leaves where it is.
[[nodiscard]] constexpr bool updates_in_place(opcode code) noexcept {
  return code == opcode::dynamic_update_slice || code == opcode::scatter;
}

/// Whether the op is one of the common ones that only compute their result, and so may be moved or dropped.
[[nodiscard]] constexpr bool has_no_effect(opcode code) noexcept {
  return is_cheap(code) || is_literal(code) || only_moves_elements(code) || is_product(code) ||
         code == opcode::reduce || code == opcode::scatter;
}

/// Whether nothing is fused into the op, so that its operands are stored.
[[nodiscard]] constexpr bool reads_stored_operands(opcode code) noexcept {
  return is_product(code) || is_collective(code) || updates_in_place(code) || is_opaque(code) ||
         is_control_flow(code) || code == opcode::sort;
}

/// The bytes of an op's arrays on one device.
struct op_bytes {
  double operands = 0;  ///< All together.
  double update = 0;    ///< Of the array that is written into another, if the op updates in place.
  double results = 0;   ///< All together.
};

/// The bytes that the op reads from memory and writes there. `is_stored` says whether its result is.
[[nodiscard]] constexpr double memory_traffic(opcode code, op_bytes arrays, bool is_stored) noexcept {
  if (updates_in_place(code)) return 2 * arrays.update;
  if (is_view(code) || is_collective(code) || is_literal(code) || is_tuple_op(code) || forwards_operand(code) ||
      is_control_flow(code) || is_call(code) || code == opcode::parameter)
    return 0;
  if (is_elementwise(code) || only_moves_elements(code)) return is_stored ? 2 * arrays.results : 0;
  return arrays.operands + arrays.results;
}

}  // namespace tessera
