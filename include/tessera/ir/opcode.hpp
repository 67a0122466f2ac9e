// The op vocabulary: XLA's opcodes, whose meaning is that of its operation semantics.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <tessera/support/text.hpp>

namespace tessera {

// clang-format off
enum class opcode : std::uint8_t {
  // Elementwise, of one operand.
  abs, acos, acosh, asin, asinh, atanh, bitcast_convert, cbrt, ceil, convert, copy, cosh, cosine, count_leading_zeros,
  erf, exponential, exponential_minus_one, floor, imag, is_finite, log, log_plus_one, logistic, negate, not_, popcnt,
  real, reduce_precision, round_nearest_afz, round_nearest_even, rsqrt, sign, sine, sinh, sqrt, tan, tanh,
  // Elementwise, of two.
  add, and_, atan2, compare, complex, divide, maximum, minimum, mulhi, multiply, or_, power, remainder, shift_left,
  shift_right_arithmetic, shift_right_logical, stochastic_convert, subtract, xor_,
  // Elementwise, of three.
  clamp, select,
  // Synchronous collectives.
  all_gather, all_reduce, all_to_all, collective_broadcast, collective_permute, ragged_all_to_all, reduce_scatter,
  // All others.
  add_dependency, after_all, all_gather_done, all_gather_start, all_reduce_done, all_reduce_start, async_done,
  async_start, async_update, batch_norm_grad, batch_norm_inference, batch_norm_training, bitcast, broadcast, call,
  cholesky, collective_permute_done, collective_permute_start, concatenate, conditional, constant, convolution,
  copy_done, copy_start, custom_call, domain, dot, dynamic_reshape, dynamic_slice, dynamic_update_slice, fft, fusion,
  gather, get_dimension_size, get_tuple_element, infeed, iota, map, opt_barrier, outfeed, pad, parameter,
  partition_id, ragged_dot, recv, recv_done, reduce, reduce_window, replica_id, reshape, reverse, rng,
  rng_bit_generator, rng_get_and_update_state, scaled_dot, scan, scatter, select_and_scatter, send, send_done,
  set_dimension_size, slice, sort, topk, transpose, triangular_solve, tuple, while_,
  // An opcode outside the vocabulary, whose name is in its unknown_op.
  unknown,
};
// clang-format on

inline constexpr int opcode_count = static_cast<int>(opcode::unknown) + 1;

namespace detail {

// clang-format off
inline constexpr auto opcode_names = std::to_array<std::string_view>({
  "abs", "acos", "acosh", "asin", "asinh", "atanh", "bitcast-convert", "cbrt", "ceil", "convert", "copy", "cosh",
  "cosine", "count-leading-zeros", "erf", "exponential", "exponential-minus-one", "floor", "imag", "is-finite", "log",
  "log-plus-one", "logistic", "negate", "not", "popcnt", "real", "reduce-precision", "round-nearest-afz",
  "round-nearest-even", "rsqrt", "sign", "sine", "sinh", "sqrt", "tan", "tanh",
  "add", "and", "atan2", "compare", "complex", "divide", "maximum", "minimum", "mulhi", "multiply", "or", "power",
  "remainder", "shift-left", "shift-right-arithmetic", "shift-right-logical", "stochastic-convert", "subtract", "xor",
  "clamp", "select",
  "all-gather", "all-reduce", "all-to-all", "collective-broadcast", "collective-permute", "ragged-all-to-all",
  "reduce-scatter",
  "add-dependency", "after-all", "all-gather-done", "all-gather-start", "all-reduce-done", "all-reduce-start",
  "async-done", "async-start", "async-update", "batch-norm-grad", "batch-norm-inference", "batch-norm-training",
  "bitcast", "broadcast", "call", "cholesky", "collective-permute-done", "collective-permute-start", "concatenate",
  "conditional", "constant", "convolution", "copy-done", "copy-start", "custom-call", "domain", "dot",
  "dynamic-reshape", "dynamic-slice", "dynamic-update-slice", "fft", "fusion", "gather", "get-dimension-size",
  "get-tuple-element", "infeed", "iota", "map", "opt-barrier", "outfeed", "pad", "parameter", "partition-id",
  "ragged-dot", "recv", "recv-done", "reduce", "reduce-window", "replica-id", "reshape", "reverse", "rng",
  "rng-bit-generator", "rng-get-and-update-state", "scaled-dot", "scan", "scatter", "select-and-scatter", "send",
  "send-done", "set-dimension-size", "slice", "sort", "topk", "transpose", "triangular-solve", "tuple", "while",
  "unknown",
});
// clang-format on
static_assert(opcode_names.size() == opcode_count);

}  // namespace detail

[[nodiscard]] constexpr std::string_view name_of(opcode code) noexcept {
  return detail::opcode_names[static_cast<std::size_t>(code)];
}

/// Whether each element of the result depends only on the operands' elements at its index. (`clamp` and `select`
/// also take scalars, and a `bitcast-convert` between widths adds or drops a last dimension.)
[[nodiscard]] constexpr bool is_elementwise(opcode code) noexcept { return code <= opcode::select; }

/// Requires: is_elementwise(code).
[[nodiscard]] constexpr int elementwise_arity(opcode code) noexcept {
  if (code < opcode::add) return 1;
  return code < opcode::clamp ? 2 : 3;
}

[[nodiscard]] constexpr bool is_collective(opcode code) noexcept {
  return opcode::all_gather <= code && code <= opcode::reduce_scatter;
}

/// Whether the op is associative and commutative, so that it can finish partial results.
[[nodiscard]] constexpr bool is_combiner(opcode code) noexcept {
  return code == opcode::add || code == opcode::multiply || code == opcode::maximum || code == opcode::minimum ||
         code == opcode::and_ || code == opcode::or_ || code == opcode::xor_;
}

constexpr void append_to(text& out, opcode code) { out << name_of(code); }

}  // namespace tessera
