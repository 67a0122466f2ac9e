// Dynamic slices and updates. Along a split dimension, each device works on the box of its tile that lies nearest to
// the slice. That box is no larger than either, and covers all that they share:
//
//   tile      |4 5 6 7|
//   slice           [7 8 9]
//   box         [5 6 7]          the slice's element i is the box's element i + 2

#include <algorithm>

#include <tessera/spmd/detail/ops/local_slices.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace dynamic_slices_impl {

struct nearest_box {
  extents sizes;
  local_list starts;        ///< In the tile.
  local_list slice_starts;  ///< Likewise, though they may lie outside it.
};

inline nearest_box find_box(program_writer& writer, local_slices& slices, std::span<const local_id> starts,
                            const extents& slice_sizes) {
  nearest_box found{.sizes = slice_sizes};
  for (int dim = 0; dim < slice_sizes.size(); ++dim) {
    const std::int64_t last = slices.last_start(dim);
    const term given = writer[starts[static_cast<std::size_t>(dim)]];
    term start = last == 0 ? slices.index(0) : slices.local(slices.clamped(given, 0, last), dim);
    found.slice_starts.push_back(start);
    if (slices.split_dims().contains(dim)) {
      found.sizes[dim] = std::min(slice_sizes[dim], slices.tile_extents()[dim]);
      start = slices.clamped(start, 0, slices.tile_extents()[dim] - found.sizes[dim]);
    }
    found.starts.push_back(start);
  }
  return found;
}

inline term slice_at(term array, const local_list& starts, const extents& sizes) {
  return array.sizes() == sizes ? array : dynamic_slice(array, starts, sizes);
}

struct shifted_array {
  term elements;
  term inside;  ///< Marks those that the array had. The others hold anything.
};

/// What a box of `sizes` at `to` sees of an array that lies at `from`.
inline shifted_array shifted(local_slices& slices, term array, const local_list& from, const local_list& to,
                             const extents& sizes) {
  program_writer& writer = *array.writer;
  const extents margins = slices.overhang_of(sizes);
  local_list starts(sizes.size(), slices.index(0));
  std::optional<term> inside;
  for (const int dim : slices.split_dims()) {
    const term distance = writer[to[dim]] - writer[from[dim]];
    inside = in_range(slices.counted_from(distance, sizes, dim), array.sizes()[dim], inside);
    starts[dim] = distance + margins[dim];
  }
  return {slice_at(with_margins(array, margins), starts, sizes), *inside};
}

/// A gather that can move out of a loop looks cheap, but would hold a whole stack of layers where the loop reads one
/// at a time. So it is priced as if it stayed.
inline strategy choose_reading(chooser& choices, const node& at) {
  const strategy cheapest = choose_strategy(choices, at);
  const value& operand = choices.flat.values[choices.flat.operands(at)[0]];
  if (!operand.outer || operand.carried || choices.settled_for(at) != nullptr) return cheapest;
  strategy_table& strategies = choices.strategies;
  const strategy in_place = strategies.following(at, 0, operand.where);
  const value& sliced = choices.flat.values[choices.flat.results(at)[0]];
  const auto cost_of = [&](const strategy& way) {
    const auto places = way.places;
    return choices.cost_of_reshard(operand.type, operand.where, places.front()) +
           choices.cost_of_reshard(sliced.type, places.back(), sliced.where);
  };
  return operand.manual == sliced.manual && cost_of(in_place) < cost_of(cheapest) ? in_place : cheapest;
}

}  // namespace dynamic_slices_impl

forecast forecasts::dynamic_slice() noexcept {
  return {
      [](chooser& choices, const node& at) { return std::optional(dynamic_slices_impl::choose_reading(choices, at)); }};
}

void lower_dynamic_slice(partitioner& context, const node& at) {
  using namespace dynamic_slices_impl;
  program_writer& writer = context.writer;
  const strategy chosen = choose_reading(context.choices, at);
  const local_list operands = operand_tiles(context, at, chosen);
  const shape& sliced = context.flat.type_of(context.flat.results(at)[0]);
  const extents sizes = tile_sizes(context.flat.placements[chosen.places.back()], sliced.sizes);
  local_slices slices(context, at, chosen, sliced.sizes);
  if (slices.split_dims().empty()) {
    define_results(context, at, chosen,
                   writer.restate_as(dynamic_slice_op{sizes}, at.source, operands, array_shape(sliced.type, sizes)));
    return;
  }
  const nearest_box near = find_box(writer, slices, std::span(operands).subspan(1), sizes);
  const term held = slice_at(writer[operands[0]], near.starts, near.sizes);
  const auto [read, owned] = shifted(slices, held, near.starts, near.slice_starts, sizes);
  define_results(context, at, chosen, only_where_owned(read, owned), by_owner);
}

void lower_dynamic_update_slice(partitioner& context, const node& at) {
  using namespace dynamic_slices_impl;
  program_writer& writer = context.writer;
  const strategy chosen = choose_strategy(context.choices, at);
  const auto given = context.flat.operands(at);
  local_slices slices(context, at, chosen, context.flat.type_of(given[1]).sizes);
  local_list operands = operand_tiles(context, at, chosen);
  if (!slices.split_dims().empty()) {
    const extents sizes = writer.shape_of(operands[1]).sizes;
    const nearest_box near = find_box(writer, slices, std::span(operands).subspan(2), sizes);
    const auto [update, written] = shifted(slices, writer[operands[1]], near.slice_starts, near.starts, near.sizes);
    operands[1] = select(written, update, slice_at(writer[operands[0]], near.starts, near.sizes));
    std::ranges::copy(near.starts, operands.begin() + 2);
  }
  const hlo::shape_id result =
      context.tile_shape(context.flat.values[context.flat.results(at)[0]].type, chosen.places.back());
  define_results(context, at, chosen, writer.restate(at.source, operands, result));
}

}  // namespace tessera::detail
