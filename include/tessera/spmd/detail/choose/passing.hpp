// Which ops may take partial results as they are. The op's own result is then finished in their place: one collective
// instead of several, or one of a smaller array.
//
//   add(all-reduce(a), all-reduce(b))        becomes        all-reduce(add(a, b))
//
// That moves roundings, so floating point allows only some (docs/reference/floating-point.md). What the module itself
// declares unreduced is not decided here, but before any choice (../propagate/unreduced.hpp).
#pragma once

#include <optional>
#include <span>

#include <tessera/spmd/detail/choose/chooser.hpp>

namespace tessera::detail {

/// What an array is made of, if it is unreduced.
struct partial_results {
  std::optional<opcode> combiner = opcode::add;
  int sum_count = 1;  ///< Of how many ops they were added up. A loop's accumulator has 0, and suits any sum.
};

/// How an op passes partial results on.
struct passage {
  small_vector<int, 2> operands;  ///< Those that are partial. It takes the others finished.
  partial_results result;
  /// Whether it is never dearer than finishing the operands. If not, only a choice for the whole program takes it.
  bool always_pays = true;
};

/// Whether the op is of a kind that ever passes them.
[[nodiscard]] bool may_pass_parts(const node& at) noexcept;

/// `operands` says what each of the first two operands is, or could be, made of.
[[nodiscard]] std::optional<passage> passage_of(const chooser& choices, const node& at,
                                                std::span<const std::optional<partial_results>, 2> operands);

struct chosen_passage : passage {
  strategy way;
};

/// Nothing unless the op is to pass on the partial results that its operands are now.
[[nodiscard]] std::optional<chosen_passage> choose_passage(chooser& choices, const node& at);

/// What finishes the results of the op, where it splits a reduced factor.
[[nodiscard]] inline std::optional<opcode> combiner_of_results(const graph& flat, const node& at) noexcept {
  // One device has each element of a gather or a dynamic-slice, so their parts are merged as bits, not added.
  return reads_at_indices(at.code) ? by_owner : flat.rule_of(at).combiner();
}

}  // namespace tessera::detail
