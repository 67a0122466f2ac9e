// A lowering writes what one device does for one node, and defines the node's results.
//
// Most ops need none of their own: lower_by_rule runs the op itself on tiles. `lowering_for` has the table.
#pragma once

#include <functional>

#include <tessera/spmd/detail/emit/partitioner.hpp>
#include <tessera/spmd/detail/ops/forecasts.hpp>
#include <tessera/spmd/detail/ops/op_rules.hpp>
#include <tessera/spmd/detail/propagate/linearity.hpp>

namespace tessera::detail {

using lowering = void (*)(partitioner&, const node&);

[[nodiscard]] lowering lowering_for(const node& at) noexcept;

// by_rule.ipp

void lower_by_rule(partitioner& context, const node& at);

/// Reshards the operands as the strategy needs them.
local_list operand_tiles(partitioner& context, const node& at, const strategy& chosen);

/// Writes the op itself on those tiles.
term run_on_tiles(partitioner& context, const node& at, const strategy& chosen);

/// The same on tiles that are at hand.
term run_on_tiles(partitioner& context, const node& at, const strategy& chosen, local_list operands);

/// The element type in which the op is to give a part of its result, if it cannot give the whole.
[[nodiscard]] element_type partial_type(const graph& flat, const node& at);

/// The tuple of the tiles of the op's results under the strategy.
[[nodiscard]] shape result_tiles(const graph& flat, const node& at, const strategy& chosen);

/// The tile of the op's one result under the strategy: in `partial_type` if it is unreduced.
[[nodiscard]] shape result_tile_shape(partitioner& context, const node& at, const strategy& chosen);

/// Defines the results from one instruction, which is a tuple if the node's is, placed as the strategy says.
void define_results(partitioner& context, const node& at, const strategy& chosen, local_id made,
                    std::optional<opcode> combiner = opcode::add);

// linear.ipp

/// Runs a linear op on partial results and leaves its own partial, if that is allowed. Returns whether it did.
bool lower_linear(partitioner& context, const node& at);

// two_rounds.ipp

void lower_topk(partitioner& context, const node& at);
void lower_reduce(partitioner& context, const node& at);

/// Whether the reducer only ever chooses among its arguments. Then it does not matter how often a value is taken in.
[[nodiscard]] bool only_chooses(const hlo::module& program, hlo::computation_id reducer);

// Each in the file of its name.

void lower_batch_norm(partitioner& context, const node& at);
void lower_dot(partitioner& context, const node& at);
void lower_concatenate(partitioner& context, const node& at);
void lower_fft(partitioner& context, const node& at);
void lower_ragged_dot(partitioner& context, const node& at);
void lower_sort(partitioner& context, const node& at);

// random.ipp

void lower_rng(partitioner& context, const node& at);
void lower_random_bits(partitioner& context, const node& at);
void lower_random_counter(partitioner& context, const node& at);

// structure.ipp

void lower_constraint(partitioner& context, const node& at);
void lower_tuple_constant(partitioner& context, const node& at);
void lower_barrier(partitioner& context, const node& at);
void lower_manual_entry(partitioner& context, const node& at);
void lower_manual_exit(partitioner& context, const node& at);
void lower_parts_entry(partitioner& context, const node& at);
void lower_parts_exit(partitioner& context, const node& at);
void lower_join(partitioner& context, const node& at);

// movement.ipp

void lower_slice(partitioner& context, const node& at);
void lower_pad(partitioner& context, const node& at);
void lower_reverse(partitioner& context, const node& at);
void lower_reshape(partitioner& context, const node& at);

// dynamic_slices.ipp

void lower_dynamic_slice(partitioner& context, const node& at);
void lower_dynamic_update_slice(partitioner& context, const node& at);

// gather_scatter.ipp

void lower_gather(partitioner& context, const node& at);
void lower_scatter(partitioner& context, const node& at);

// host_calls.ipp

/// For the custom calls that give their operand back in another memory.
void lower_memory_move(partitioner& context, const node& at);

// control_flow.ipp

void lower_while(partitioner& context, const node& at);
void lower_conditional(partitioner& context, const node& at);
void lower_shared_call(partitioner& context, const node& at);

// wrappers.ipp

void lower_bitcast(partitioner& context, const node& at);
void lower_collective_start(partitioner& context, const node& at);
void lower_start_context(partitioner& context, const node& at);
void lower_ordering(partitioner& context, const node& at);
void lower_dimension_size(partitioner& context, const node& at);

/// Zeros, or a fresh token.
term placeholder(program_writer& writer, const shape& type);

/// Nests tiles in tuples, as the operands of the node's instruction are.
local_list assemble_operands(partitioner& context, const node& at, std::span<const local_id> leaves);

// unsplit.ipp

[[nodiscard]] bool has_single_device_operand(chooser& choices, const node& at);

/// Whether the op is to run as it is written, on the one device that its annotation names.
[[nodiscard]] inline bool runs_unsplit(chooser& choices, const node& at) {
  return at.home != placement_id::replicated && has_single_device_operand(choices, at);
}

void lower_unsplit(partitioner& context, const node& at);

/// Writes one branch: from its number and its copies of the operands, its results.
using branch_writer = std::function<local_list(int, const local_list&)>;

/// A conditional that stands for the node. `selector` is a branch's number, or true for the first of two.
local_list in_branches(partitioner& context, const node& at, local_id selector, int count, const local_list& operands,
                       const branch_writer& write);

/// Only `holder` does what `write` writes. The others get zeros, and their last token.
local_list on_one_device(partitioner& context, const node& at, int holder, const local_list& operands,
                         const std::function<local_list(const local_list&)>& write);

// custom_call.ipp

void lower_custom_call(partitioner& context, const node& at);
void lower_opaque_call(partitioner& context, const node& at);

/// The opcode, by the handler of its custom call.
void lower_scaled_dot(partitioner& context, const node& at);

// transfers.ipp

void lower_transfer(partitioner& context, const node& at);

// convolution.ipp, reduce_window.ipp, select_and_scatter.ipp

void lower_convolution(partitioner& context, const node& at);
void lower_reduce_window(partitioner& context, const node& at);
void lower_select_and_scatter(partitioner& context, const node& at);

// boundary.ipp

/// `whole` with the sizes of its values' tiles. Layouts stay.
[[nodiscard]] shape tiled_shape(const graph& flat, const shape& whole, std::span<const value_id> leaves);

void lower_parameter(partitioner& context, const node& at);
void lower_entry_outputs(partitioner& context);
void write_header(partitioner& context);

}  // namespace tessera::detail
