// Runs a linear op on partial results, where ../choose/passing.hpp has chosen that.
#include <algorithm>

#include <tessera/spmd/detail/choose/passing.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {

bool lower_linear(partitioner& context, const node& at) {
  const std::optional<chosen_passage> chosen = choose_passage(context.choices, at);
  if (!chosen) return false;
  const graph& flat = context.flat;
  const value_id result = flat.results(at)[0];
  const std::span<const placement_id> places = chosen->way.places;

  version partial{.where = places.back(), .combiner = chosen->result.combiner, .sum_count = chosen->result.sum_count};
  local_list operands;
  for (const value_id operand : flat.operands(at)) {
    const placement_id where = places[operands.size()];
    if (!chosen->operands.contains(operands.size())) {
      operands.push_back(context.tile_of(operand, where));
      continue;
    }
    if (!context.versions.first(operand))
      context.bring_in(operand, where, opcode::add, type_of_parts(opcode::add, flat.type_of(result).type));
    const version given = *context.versions.first(operand);
    if (given.reduced_by != nullptr) partial.reduced_by = given.reduced_by;
    operands.push_back(given.instruction);
  }
  if (renames_dimensions(at.code)) {
    const shape local = array_shape(context.writer.shape_of(operands[0]).type,
                                    tile_sizes(flat.placements[places.back()], flat.type_of(result).sizes));
    partial.instruction = context.writer.restate(at.source, operands, local);
  } else {
    partial.instruction = run_on_tiles(context, at, chosen->way, operands);
  }
  context.define(result, partial);
  return true;
}

}  // namespace tessera::detail
