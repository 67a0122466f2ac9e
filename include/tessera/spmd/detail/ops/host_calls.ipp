// The custom calls that hand tiles to the host: moves between memories, and partitioned prints.
//
// Collectives work on the devices' memory. So a reshard comes before a move to the host, and after a move from it:
//
//   MoveToDevice(x split 4 ways), sharding={replicated}    is    all-gather(MoveToDevice(the tile of x))

#include <algorithm>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/spmd/detail/ops/builtin_handlers.hpp>
#include <tessera/spmd/detail/ops/custom_call.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace host_calls_impl {

/// Without the splits that would leave padding in a tile.
inline placement_id without_padding(graph& flat, value_id id, placement_id where) {
  const shape& whole = flat.type_of(id);
  for (int dim = 0; dim < whole.rank(); ++dim) {
    if (whole[dim] % flat.placements[where].tile_count(dim) != 0) where = flat.placements.without_dim(where, dim);
  }
  return where;
}

inline void lower_on_own_tiles(partitioner& context, const node& at) {
  graph& flat = context.flat;
  local_list tiles;
  for (const value_id id : flat.operands(at)) {
    const placement_id own = flat.placements.finished(flat.values[id].where);
    tiles.push_back(context.tile_of(id, without_padding(flat, id, own)));
  }
  const local_list tokens =
      context.writer.leaves_of(context.writer.restate(at.source, tiles, flat.source.shape_of(at.source)));
  for (int leaf = 0; const value_id id : flat.results(at)) context.define(id, {tokens[leaf++], flat.values[id].manual});
}

}  // namespace host_calls_impl

void lower_memory_move(partitioner& context, const node& at) {
  graph& flat = context.flat;
  const value_id moved = flat.operands(at)[0];
  strategy_table& strategies = context.choices.strategies;
  strategy chosen = strategies.following(at, 1, flat.values[flat.results(at)[0]].where);
  // Partial results are on the devices already, and a slice can be read from any memory.
  const placement_id present = context.versions.present_place(moved);
  const auto memory = hlo::frontend_attribute(flat.source.raw_attributes(at.source), placement_key);
  if (!moves_to_host(flat.op_of(at).as<custom_call_op>(), memory) &&
      flat.placements[present].unreduced_axes().empty() && context.choices.cost_of_tile(moved, chosen.places[0]) > 0) {
    chosen = strategies.following(at, 0, tiling_for_call(flat, at, present));
  }
  define_results(context, at, chosen, run_on_tiles(context, at, chosen), opcode::add);
}

op_handler builtin::tile_reader_handler() {
  const auto only_reads = [](const custom_call_site& call) {
    return takes_arrays(call) && std::ranges::none_of(call.arrays.results, &shape::is_array);
  };
  return {.lower = site_access::delegating_to(host_calls_impl::lower_on_own_tiles),
          .accepts = only_reads,
          .on_every_device = true};
}

}  // namespace tessera::detail
