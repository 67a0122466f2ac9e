#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace lowerings_impl {

struct row {
  lowering lower = nullptr;
  rule_use use = rule_use::exchanges;
  forecast foreseen;
};

// The lowerings of an FFT and a sort price their own exchanges against the best strategy that gathers.
inline row row_of(const node& at) noexcept {
  using enum rule_use;
  switch (at.kind) {
    case node_kind::constraint: return {lower_constraint};
    case node_kind::opaque: return {is_opaque(at.code) ? lower_opaque_call : lower_unsplit, none};
    case node_kind::enter_manual: return {lower_manual_entry};
    case node_kind::leave_manual: return {lower_manual_exit};
    case node_kind::enter_parts: return {lower_parts_entry};
    case node_kind::leave_parts: return {lower_parts_exit};
    case node_kind::join: return {lower_join, none};
    default: break;
  }
  switch (at.code) {
    case opcode::call: return {lower_shared_call, none};
    case opcode::concatenate: return {lower_concatenate, exchanges, forecasts::movement(at.code)};
    case opcode::pad: return {lower_pad, exchanges, forecasts::movement(at.code)};
    case opcode::reshape: return {lower_reshape, exchanges, forecasts::reshape()};
    case opcode::reverse: return {lower_reverse, exchanges, forecasts::movement(at.code)};
    case opcode::slice: return {lower_slice, exchanges, forecasts::movement(at.code)};
    case opcode::add_dependency:
    case opcode::after_all: return {lower_ordering, none};
    case opcode::all_gather_start:
    case opcode::all_reduce_start:
    case opcode::collective_permute_start: return {lower_collective_start};
    case opcode::async_update: return {lower_start_context, none};
    case opcode::bitcast: return {lower_bitcast};
    case opcode::get_dimension_size: return {lower_dimension_size, none};
    case opcode::infeed:
    case opcode::outfeed:
    case opcode::recv:
    case opcode::recv_done:
    case opcode::send:
    case opcode::send_done: return {lower_transfer, none};
    case opcode::batch_norm_grad:
    case opcode::batch_norm_training: return {lower_batch_norm};
    case opcode::dot: return {lower_dot, exchanges, forecasts::by_rule()};
    case opcode::fft: return {lower_fft, gathers};
    case opcode::ragged_dot: return {lower_ragged_dot};
    case opcode::reduce: return {lower_reduce, exchanges, forecasts::unless_exchanging()};
    case opcode::rng: return {lower_rng};
    case opcode::rng_bit_generator: return {lower_random_bits};
    case opcode::rng_get_and_update_state: return {lower_random_counter};
    case opcode::scaled_dot: return {lower_scaled_dot};
    case opcode::sort: return {lower_sort, gathers, forecasts::sort()};
    case opcode::topk: return {lower_topk, exchanges, forecasts::unless_exchanging()};
    case opcode::conditional: return {lower_conditional, none};
    case opcode::constant: return {lower_tuple_constant, none};
    case opcode::custom_call: return {lower_custom_call, exchanges, forecasts::custom_call()};
    case opcode::dynamic_slice: return {lower_dynamic_slice, exchanges, forecasts::dynamic_slice()};
    case opcode::dynamic_update_slice: return {lower_dynamic_update_slice, exchanges, forecasts::by_rule()};
    case opcode::gather: return {lower_gather, exchanges, forecasts::by_rule()};
    case opcode::scatter: return {lower_scatter, exchanges, forecasts::by_rule()};
    case opcode::opt_barrier: return {lower_barrier, none};
    case opcode::parameter: return {lower_parameter, none};
    case opcode::while_: return {lower_while, none};
    case opcode::convolution: return {lower_convolution, exchanges, forecasts::convolution()};
    case opcode::reduce_window: return {lower_reduce_window, exchanges, forecasts::reduce_window()};
    case opcode::select_and_scatter: return {lower_select_and_scatter, exchanges, forecasts::select_and_scatter()};
    default: return {lower_by_rule, gathers, is_collective(at.code) ? forecast() : forecasts::by_rule()};
  }
}

}  // namespace lowerings_impl

lowering lowering_for(const node& at) noexcept { return lowerings_impl::row_of(at).lower; }
forecast forecast_of(const node& at) noexcept { return lowerings_impl::row_of(at).foreseen; }

rule_use rule_use_of(const node& at) noexcept { return lowerings_impl::row_of(at).use; }

}  // namespace tessera::detail
