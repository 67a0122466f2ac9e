// Infeed, outfeed, send and recv. Each device transfers its own tile, unless one device has the data:
//
//   conditional(partition-id == 3), true_computation={the transfer}, false_computation={zeros, and the token}
//
// A start and its `-done` must share a computation. There a send is made at its start and a recv at its end, so that
// no answer is awaited before the question has left.

#include <algorithm>
#include <array>

#include <tessera/spmd/detail/lowerings.hpp>
#include <tessera/spmd/device_index.hpp>

namespace tessera::detail {
namespace transfers {

inline bool names_one_device(const sharding* given) {
  const auto is_maximal = [](const sharding& each) { return each.kind() == sharding_kind::maximal; };
  return given != nullptr &&
         (given->is_tuple() ? std::ranges::any_of(given->elements(), is_maximal) : is_maximal(*given));
}

/// The one device that takes part, or nothing if all do.
inline result<std::optional<int>> find_holder(const graph& flat, const node& at) {
  const bool is_feed = at.code == opcode::infeed || at.code == opcode::outfeed;
  const bool sends = at.code == opcode::outfeed || at.code == opcode::send;
  const bool is_done = at.code == opcode::send_done || at.code == opcode::recv_done;
  // Each list ends with the token, before which a send or recv has its context. That counts only if there is no data.
  auto data = sends || is_done ? flat.operands(at) : flat.results(at);
  if (at.code == opcode::send && data.size() == 1) data = flat.results(at);
  data = data.first(data.size() - (is_feed || at.code == opcode::send || data.size() == 2 ? 1 : 2));
  if (data.empty()) {
    if (!names_one_device(flat.source.sharding_of(at.source))) return std::optional<int>();
    return unsupported("a transfer of no array on one device");
  }
  const std::optional<int> holder = flat.placements.holder_of(flat.values[data[0]].where);
  for (const value_id id : data) {
    const placement_id where = flat.values[id].where;
    if (flat.placements.holder_of(where) != holder)
      return unsupported("a transfer whose arrays are on different devices");
    for (int dim = 0; dim < flat.type_of(id).rank(); ++dim) {
      if (flat.type_of(id)[dim] % flat.placements[where].tile_count(dim) == 0) continue;
      return unsupported("a transfer of ", flat.type_of(id), " in uneven tiles")
          .with_note("pad the array, or give the ", at.code, " another sharding");
    }
  }
  return holder;
}

/// `original` on operands, with results as the node's.
inline tile restated(partitioner& context, const node& at, std::span<const tile> operands) {
  const shape local = tiled_shape(context.flat, context.flat.source.shape_of(at.source), context.flat.results(at));
  return context.writer.restate(at.source, operands, context.writer.output().intern(local));
}

/// Gives the data, if any arrives, and the token.
inline tile_list whole_transfer(partitioner& context, const node& at, const tile_list& leaves) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  if (at.code == opcode::recv_done) {
    const node& start = flat.producer_of(flat.operands(at).back());
    return writer.leaves_of(restated(context, at, std::array{restated(context, start, leaves)}));
  }
  const tile made = restated(context, at, assemble_operands(context, at, leaves));
  if (at.code != opcode::send) return writer.leaves_of(made);
  return {writer.restate_as(opcode::send_done, at.source, {&made, 1}, array_shape(element_type::token))};
}

inline tile_list on_one_device(partitioner& context, const node& at, int holder, const tile_list& leaves) {
  program_writer& writer = context.writer;
  const tile argument = writer.tuple(leaves);
  const shape taken = writer.shape_of(argument);
  const std::string_view name = context.flat.source.name_of(at.source);
  const std::array branches{writer.add_computation(name), writer.add_computation(concat(name, ".elsewhere"))};
  shape given;
  for (const hlo::computation_id branch : branches) {
    const program_writer::scope guard(writer, branch);
    const tile_list inside = writer.leaves_of(writer.make(parameter_op{0}, {}, taken));
    tile_list outputs;
    if (branch == branches[0]) {
      outputs = whole_transfer(context, at, inside);
      given = writer.tuple_shape_of(outputs);
    } else {
      for (const shape& type : given.elements) {
        outputs.push_back(type.is_array() ? placeholder(writer, type) : inside.back());
      }
    }
    writer.output().set_root(branch, writer.tuple(outputs));
  }
  index_writer ids(writer, writer.device_count());
  const tile is_holder = writer.compare(comparison_direction::eq, ids.place(), ids.constant(holder));
  return writer.leaves_of(
      writer.make_calling(opcode::conditional, std::array{is_holder, argument, argument}, given, branches));
}

}  // namespace transfers

void lower_transfer(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  result<std::optional<int>> holder = transfers::find_holder(flat, at);
  if (!holder) return context.fail(at, std::move(holder).error());
  const bool is_done = at.code == opcode::send_done || at.code == opcode::recv_done;
  tile_list leaves;
  for (const value_id id : is_done ? flat.operands(at).last(1) : flat.operands(at)) {
    leaves.push_back(context.tile_of(id, flat.values[id].where));
  }
  if (context.failed()) return;

  const auto results = flat.results(at);
  tile_list made;
  if (!*holder) {
    // The token of a start is an element of it.
    const tile_list operands =
        is_done ? tile_list{writer.output().operands(leaves[0])[0]} : assemble_operands(context, at, leaves);
    made = writer.leaves_of(transfers::restated(context, at, operands));
  } else {
    const bool waits = at.code == opcode::recv || at.code == opcode::send_done;
    made = waits ? leaves : transfers::on_one_device(context, at, **holder, leaves);
  }
  // What a start on one device has beside its token is only for its `-done`.
  const std::size_t unused = results.size() - static_cast<std::size_t>(made.size());
  for (std::size_t leaf = 0; leaf < results.size(); ++leaf) {
    const value& result = flat.values[results[leaf]];
    const shape& local = writer.output()[context.tile_shape(result.type, result.where)];
    const bool is_sent = at.code == opcode::send && leaf + 2 < results.size();
    const tile part = leaf >= unused ? made[static_cast<int>(leaf - unused)]
                      : is_sent      ? leaves[static_cast<int>(leaf)]
                                     : placeholder(writer, local);
    context.define(results[leaf], {part, result.where});
  }
}

}  // namespace tessera::detail
