// A lowering writes what one device does for one node, and defines the node's results.
//
// Most ops need none of their own: lower_by_rule runs the op itself on tiles. The table is in partition.ipp.
#pragma once

#include <tessera/spmd/detail/partitioner.hpp>

namespace tessera::detail {

using lowering = void (*)(partitioner&, const node&);

[[nodiscard]] lowering lowering_for(const node& at) noexcept;

// lower_by_rule.ipp

void lower_by_rule(partitioner& context, const node& at);

/// The cheapest assignment of digits to the node's factors.
[[nodiscard]] strategy choose_strategy(partitioner& context, const node& at);

/// Reshards the operands as the strategy needs them.
tile_list operand_tiles(partitioner& context, const node& at, const strategy& chosen);

/// Writes the op itself on those tiles.
tile run_on_tiles(partitioner& context, const node& at, const strategy& chosen);

/// Defines the results from one instruction, which is a tuple if the node's is, placed as the strategy says.
void define_results(partitioner& context, const node& at, const strategy& chosen, tile made,
                    opcode combiner = opcode::add);

// lower_structure.ipp

void lower_constraint(partitioner& context, const node& at);
void lower_tuple_constant(partitioner& context, const node& at);
void lower_barrier(partitioner& context, const node& at);
void lower_manual_entry(partitioner& context, const node& at);
void lower_manual_exit(partitioner& context, const node& at);

// lower_movement.ipp

void lower_slice(partitioner& context, const node& at);
void lower_pad(partitioner& context, const node& at);
void lower_reverse(partitioner& context, const node& at);
void lower_concatenate(partitioner& context, const node& at);
void lower_reshape(partitioner& context, const node& at);

// lower_dynamic_slices.ipp

void lower_dynamic_slice(partitioner& context, const node& at);
void lower_dynamic_update_slice(partitioner& context, const node& at);

// lower_gather_scatter.ipp

void lower_gather(partitioner& context, const node& at);
void lower_scatter(partitioner& context, const node& at);

// lower_control_flow.ipp

void lower_while(partitioner& context, const node& at);
void lower_conditional(partitioner& context, const node& at);

// boundary.ipp

void lower_parameter(partitioner& context, const node& at);
void lower_entry_outputs(partitioner& context);
void write_header(partitioner& context);

}  // namespace tessera::detail
