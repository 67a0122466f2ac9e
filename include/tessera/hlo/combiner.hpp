// Reducers that are a single associative and commutative op, which is what nearly every module uses.
#pragma once

#include <optional>

#include <tessera/hlo/module.hpp>

namespace tessera::hlo {

/// What the instruction stands for, past any copies and `Sharding` custom calls. JAX puts those in reducers too.
[[nodiscard]] instruction_id without_markers(const module& program, instruction_id id) noexcept;

/// add, multiply, maximum, minimum, and, or or xor, if the computation applies just that to its two parameters.
[[nodiscard]] std::optional<opcode> combiner_of(const module& program, computation_id reducer) noexcept;

/// Adds the computation that applies `combiner` to two scalars of `type`.
computation_id add_combiner(module& program, opcode combiner, element_type type);

}  // namespace tessera::hlo
