// The FLOPs of an instruction, also where they are hidden in a custom call.
//
// Attention counts its products: two in the forward pass, and five in a backward pass that makes the scores again. A
// causal mask or a window counts as the share of the scores that it keeps.
#pragma once

#include <optional>

#include <tessera/cost/machine.hpp>
#include <tessera/hlo/module.hpp>

namespace tessera::report::detail {

/// With no FLOPs for an op that is bound by memory, and nothing for one whose arithmetic is unknown. It has bytes only
/// if the op states them.
[[nodiscard]] std::optional<cost::work> arithmetic_of(const hlo::module& program, hlo::instruction_id id);

/// Whether it is a custom call that only says something of its operand, but for where that is to lie.
[[nodiscard]] bool leaves_operand_as_it_is(const hlo::module& program, hlo::instruction_id id);

/// Whether it is a custom call that gives an array of no particular contents.
[[nodiscard]] bool allocates_only(const hlo::module& program, hlo::instruction_id id);

}  // namespace tessera::report::detail
