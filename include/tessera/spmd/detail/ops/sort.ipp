// A sort along a split dimension of which slices keep only one end. As in a top-k, each device sorts its tile, and the
// sort runs again on the candidates that they gather:
//
//   tiles   |7 2 9 4|8 1 6 3|      the first 2 of each   |2 4|1 3|      and of those   1 2
//
// Candidates stay in the order of their tiles, so a stable sort gives what it would on one device.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include <tessera/spmd/detail/halo/halo.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace sort_impl {

/// A slice of one of the results, perhaps by way of annotations and reversals.
struct kept_part {
  int result = 0;
  bool is_reversed = false;
  slice_dim range;
  value_id sliced{};
};

struct kept_end {
  std::int64_t length = 0;
  bool is_last = false;
  std::vector<kept_part> parts;
  std::vector<node_id> users;  ///< The slices, and all between them and the sort.
};

/// Whether the results go nowhere but into slices along `dim` alone.
inline bool find_parts(chooser& choices, const node& at, int dim, kept_end& kept) {
  const graph& flat = choices.flat;
  std::vector<kept_part> pending;
  pending.reserve(flat.results(at).size());
  for (const value_id sorted : flat.results(at))
    pending.push_back({.result = static_cast<int>(pending.size()), .sliced = sorted});
  while (!pending.empty()) {
    const kept_part from = pending.back();
    pending.pop_back();
    std::vector<node_id> users;
    for (const node_id id : choices.users_of(from.sliced)) {
      if (flat.nodes[id].kind != node_kind::tie) users.push_back(id);
    }
    // Any further use is as a region's output.
    if (users.size() != flat.values[from.sliced].use_count) return false;
    for (const node_id id : users) {
      const node& user = flat.nodes[id];
      const auto* const slice = flat.attributes_of<slice_op>(user);
      const auto* const reverse = flat.attributes_of<reverse_op>(user);
      if (user.pinned || (slice == nullptr && reverse == nullptr && user.kind != node_kind::constraint)) return false;
      kept_part next = from;
      next.sliced = flat.results(user)[0];
      extents sizes = flat.type_of(next.sliced).sizes;
      sizes[dim] = flat.type_of(from.sliced)[dim];
      if (sizes != flat.type_of(from.sliced).sizes ||
          flat.values[next.sliced].manual != flat.values[from.sliced].manual)
        return false;
      if (reverse != nullptr) {
        if (reverse->dimensions != dim_list{dim}) return false;
        next.is_reversed = !next.is_reversed;
      }
      if (slice != nullptr) next.range = slice->slice[static_cast<std::size_t>(dim)];
      (slice != nullptr ? kept.parts : pending).push_back(next);
      kept.users.push_back(id);
    }
  }
  return true;
}

inline std::optional<kept_end> find_kept_end(chooser& choices, const node& at, int dim) {
  kept_end kept;
  if (!find_parts(choices, at, dim, kept)) return std::nullopt;
  std::int64_t head = 0;
  std::int64_t tail = 0;
  for (const kept_part& part : kept.parts) {
    std::int64_t& from_start = part.is_reversed ? tail : head;
    std::int64_t& from_end = part.is_reversed ? head : tail;
    from_start = std::max(from_start, part.range.limit);
    from_end = std::max(from_end, choices.flat.type_of(choices.flat.results(at)[0])[dim] - part.range.start);
  }
  kept.length = std::min(head, tail);
  kept.is_last = tail < head;
  if (kept.length == 0) return std::nullopt;
  return kept;
}

/// The comparator for one more operand, which is false for padding. That comes after all else.
inline hlo::computation_id padding_last(program_writer& writer, hlo::computation_id comparator,
                                        const local_list& arrays) {
  return writer.computation("padding_last", [&] {
    local_list pairs;
    for (int number = 0; number < 2 * arrays.size(); ++number) {
      pairs.push_back(writer.parameter(number, array_shape(writer[arrays[number / 2]].type())));
    }
    const term left_is_real = writer[pairs[pairs.size() - 2]];
    const term right_is_real = writer[pairs.back()];
    pairs.resize(pairs.size() - 2);
    const term by_value = writer.make_calling(opcode::call, pairs, array_shape(element_type::pred), {&comparator, 1});
    return select(left_is_real & right_is_real, by_value, left_is_real);
  });
}

inline local_list sorted(partitioner& context, const node& at, const local_list& arrays,
                         hlo::computation_id comparator) {
  program_writer& writer = context.writer;
  const shape result = writer.shape_of_all(arrays);
  return writer.leaves_of(writer.restate(at.source, arrays, writer.output().intern(result), {&comparator, 1}));
}

/// The kept end of each tile, once sorted. Where a tile has too few elements, padding follows them.
inline local_list candidates(partitioner& context, const node& at, placement_id split, int dim, const kept_end& kept) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  local_list arrays;
  for (const value_id operand : flat.operands(at)) arrays.push_back(context.tile_of(operand, split));
  const std::int64_t size = flat.type_of(flat.operands(at)[0])[dim];
  const ordered_axes axes = flat.placements.axes(split, dim);
  extents sizes = writer.shape_of(arrays[0]).sizes;
  const std::int64_t tile_size = sizes[dim];
  const bool is_even = size % index_count(axes.digits) == 0;
  hlo::computation_id comparator = writer.copy_computation(flat.source.callees(at.source)[0]);
  if (!is_even) {
    arrays.push_back(interval_mask(writer, sizes, dim, axes, {0, tile_size, tile_size}, 0, size));
    comparator = padding_last(writer, comparator, arrays);
  }
  arrays = sorted(context, at, arrays, comparator);
  arrays.resize(static_cast<int>(at.operand_count));
  if (is_even || !kept.is_last) {
    const std::int64_t start = kept.is_last ? tile_size - kept.length : 0;
    for (local_id& part : arrays) part = slice(writer[part], dim, {start, start + kept.length});
    return arrays;
  }
  // Clamping makes this the end of the tile's own elements.
  const element_type type = index_type_for(tile_size * index_count(axes.digits));
  local_list starts(sizes.size(), writer.integer(type, 0));
  starts[dim] = interval_start(writer, axes, size - kept.length, -tile_size, type);
  sizes[dim] = kept.length;
  for (local_id& part : arrays) part = dynamic_slice(writer[part], starts, sizes);
  return arrays;
}

/// Defines the slices of the results, unless `plain`, which has the dimension whole, is cheaper.
inline bool exchange_candidates(partitioner& context, const node& at, const strategy& plain, placement_id split,
                                int dim) {
  graph& flat = context.flat;
  program_writer& writer = context.writer;
  const std::int64_t size = flat.type_of(flat.operands(at)[0])[dim];
  const int count = flat.placements[split].tile_count(dim);
  const std::int64_t tile_size = ceil_div(size, count);
  const std::optional<kept_end> kept = find_kept_end(context.choices, at, dim);
  if (!kept || kept->length >= tile_size) return false;

  // Where the slices want the digits on another dimension, an all-to-all does for the gather.
  const order_id order = flat.placements.order_of(split);
  placement rest = flat.placements[split].without_dim(dim);
  if (const auto wanted = flat.placements.in_order(flat.values[kept->parts[0].sliced].where, order)) {
    absorb(rest, flat.placements[*wanted].without_dim(dim));
  }
  const placement_id second = flat.placements.intern(rest, order);
  small_vector<type_id, 4> types;
  double saved = 0;
  for (const value_id operand : flat.operands(at)) {
    shape all = flat.type_of(operand);
    all.sizes[dim] = kept->length * count;
    saved += context.choices.cost_of_tile(operand, plain.places[types.size()]);
    types.push_back(flat.types.intern(all));
    saved -=
        context.choices.cost_of_tile(operand, split) + context.choices.cost_of_reshard(types.back(), split, second);
  }
  if (!(saved > 0)) return false;

  local_list best = candidates(context, at, split, dim, *kept);
  const std::int64_t real = (size / tile_size * kept->length) + std::min(size % tile_size, kept->length);
  for (int index = 0; index < best.size(); ++index) {
    best[index] = slice(reshard_tile(context, at, types[index], {best[index], split}, second), dim, {0, real});
  }
  best = sorted(context, at, best, writer.copy_computation(flat.source.callees(at.source)[0]));
  for (const auto& [result, is_reversed, range, sliced] : kept->parts) {
    term part = writer[best[result]];
    if (is_reversed) part = writer.make(reverse_op{{dim}}, {part}, part.shape());
    const std::int64_t skipped = kept->is_last != is_reversed ? size - real : 0;
    context.define(sliced, {slice(part, dim, {range.start - skipped, range.limit - skipped, range.stride}), second});
  }
  for (const node_id user : kept->users) flat.nodes[user].live = false;
  return true;
}

}  // namespace sort_impl

forecast forecasts::sort() noexcept {
  return {[](chooser& choices, const node& at) -> std::optional<strategy> {
    const int dim = choices.flat.op_of(at).as<sort_op>().dimensions[0];
    const auto is_split = [&](value_id id) {
      return choices.flat.placements[choices.versions.finished_place(id)].tile_count(dim) > 1;
    };
    if (std::ranges::any_of(choices.flat.operands(at), is_split) && sort_impl::find_kept_end(choices, at, dim))
      return std::nullopt;
    return choose_strategy(choices, at);
  }};
}

void lower_sort(partitioner& context, const node& at) {
  graph& flat = context.flat;
  const int dim = flat.op_of(at).as<sort_op>().dimensions[0];
  const strategy plain = choose_strategy(context.choices, at);
  const placement_id manual = flat.values[flat.results(at)[0]].manual;
  for (const value_id operand : flat.operands(at)) {
    placement_id split = flat.placements.finished(context.versions.finished_place(operand));
    if (manual != placement_id::replicated) split = flat.inside(manual, split);
    if (flat.placements[split].tile_count(dim) == 1) continue;
    if (sort_impl::exchange_candidates(context, at, plain, split, dim)) return;
    break;
  }
  define_results(context, at, plain, run_on_tiles(context, at, plain));
}

}  // namespace tessera::detail
