#include <algorithm>
#include <utility>

#include <tessera/spmd/detail/halo/window_halo.hpp>

namespace tessera::detail {
namespace window_halo_impl {

inline term padded(term source, int dim, padding_dim amounts, local_id filler) {
  return amounts.low == 0 && amounts.high == 0 && amounts.interior == 0 ? source : pad(source, filler, dim, amounts);
}

/// How to get intervals of a dilated array from the array itself.
struct undilated_input {
  tile_intervals fetched;
  padding_dim dilation_pad;  ///< From what is fetched to an interval of the dilated array.
  tile_intervals within;     ///< Where in that a tile's own lies. The step is 0 if all tiles have one phase.
};

// Tiles whose intervals are not a whole number of elements apart fetch enough for every phase.
inline undilated_input undilate(const shape& input, const placement& where, const window_input& halo) {
  const tile_intervals& covered = halo.covered;
  const std::int64_t dilation = halo.window->base_dilation;
  const int tile_count = where.tile_count(halo.dim);
  const std::int64_t tile_size = ceil_div(input[halo.dim], tile_count);
  const std::int64_t step =
      std::clamp(tile_size, floor_div(covered.step, dilation), -floor_div(-covered.step, dilation));
  const std::int64_t drift = covered.step - (step * dilation);
  const std::int64_t total_drift = drift * (covered.used_tiles.value_or(tile_count) - 1);
  const std::int64_t begin = covered.first + std::min<std::int64_t>(total_drift, 0);
  const std::int64_t end = covered.first + covered.length + std::max<std::int64_t>(total_drift, 0);
  const std::int64_t last = floor_div(end - 1, dilation);
  const std::int64_t first = std::min(-floor_div(-begin, dilation), last);
  return {.fetched = {first, step, last - first + 1, covered.used_tiles},
          .dilation_pad = {(first * dilation) - begin, end - 1 - (last * dilation), dilation - 1},
          .within = {covered.first - begin, drift, covered.length, covered.used_tiles}};
}

struct priced_source {
  placement_id where{};
  double cost = 0;  ///< Of the tile, and of the halos along the dimensions that it has split.
};

/// `where`, less the dimensions that are cheaper to have whole.
inline priced_source cheapest_source(chooser& choices, value_id input, placement_id where,
                                     std::span<const window_input> halos) {
  placement_table& placements = choices.flat.placements;
  priced_source best{where};
  for (const window_input& halo : halos) {
    const double price = cost_of_exchange(choices, input, where, {&halo, 1});
    if (price == 0) continue;
    const placement_id unsplit =
        placements.intern(placements[best.where].without_dim(halo.dim), placements.order_of(where));
    if (choices.cost_of_tile(input, unsplit) < choices.cost_of_tile(input, best.where) + price) {
      best.where = unsplit;
    } else {
      best.cost += price;
    }
  }
  best.cost += choices.cost_of_tile(input, best.where);
  return best;
}

}  // namespace window_halo_impl

tile_intervals covered_by_tiles(const window_dim& window, std::int64_t positions, int tile_count) {
  const std::int64_t each = ceil_div(positions, tile_count);
  return {.first = -window.padding_low,
          .step = each * window.stride,
          .length = covered_length(window, each),
          .used_tiles = static_cast<int>(ceil_div(positions, each))};
}

double cost_of_exchange(const chooser& choices, value_id input, placement_id where,
                        std::span<const window_input> halos) {
  const shape& whole = choices.flat.type_of(input);
  double sum = 0;
  for (const window_input& halo : halos) {
    const tile_intervals fetched = window_halo_impl::undilate(whole, choices.flat.placements[where], halo).fetched;
    sum += halo_cost(choices, whole, where, halo.dim, fetched);
  }
  return sum;
}

bool takes_halos(chooser& choices, value_id input, placement_id where, std::span<const window_input> halos) {
  return window_halo_impl::cheapest_source(choices, input, where, halos).where == where;
}

double cost_of_halos(chooser& choices, value_id input, placement_id where, std::span<const window_input> halos) {
  return halos.empty() ? 0
                       : window_halo_impl::cheapest_source(choices, input, where, halos).cost -
                             choices.cost_of_tile(input, where);
}

term tile_with_halos(partitioner& context, value_id input, placement_id where, std::span<const window_input> halos,
                     local_id filler) {
  program_writer& writer = context.writer;
  const placement_table& placements = context.flat.placements;
  const shape& whole = context.flat.type_of(input);
  const auto plan = [&](const window_input& halo) {
    return window_halo_impl::undilate(whole, placements[where], halo);
  };
  const placement_id source = window_halo_impl::cheapest_source(context.choices, input, where, halos).where;

  // Slices go first and dilation last, so that the halos are as small as they can be.
  term grown = context.tile_of(input, source);
  const auto is_split = [&](const window_input& halo) { return placements[source].tile_count(halo.dim) > 1; };
  for (const window_input& halo : halos) {
    if (is_split(halo)) continue;
    const tile_intervals wanted = plan(halo).fetched;
    const device_offset start = start_of(writer, placements.axes(where, halo.dim), wanted);
    grown = slice_or_fill(grown, halo.dim, start, wanted.length, filler);
  }
  for (const window_input& halo : halos) {
    if (!is_split(halo)) continue;
    grown = fetch_intervals(grown, split_of(context.flat, input, where, halo.dim), plan(halo).fetched, filler);
  }
  for (const window_input& halo : halos) {
    auto [fetched, dilation_pad, within] = plan(halo);
    // One window cannot say a padding for each device, so tiles of different phases are dilated beforehand.
    if (within.step != 0) {
      grown = window_halo_impl::padded(grown, halo.dim, std::exchange(dilation_pad, {}), filler);
      const device_offset start = start_of(writer, placements.axes(where, halo.dim), within);
      grown = slice_or_fill(grown, halo.dim, start, within.length, filler);
    }
    halo.window->padding_low = dilation_pad.low;
    halo.window->padding_high = dilation_pad.high;
    halo.window->base_dilation = dilation_pad.interior + 1;
  }
  return grown;
}

device_offset start_of(program_writer& writer, ordered_axes axes, const tile_intervals& wanted) {
  const int last = wanted.used_tiles.value_or(index_count(axes.digits)) - 1;
  if (last == 0 || wanted.step == 0) return {.base = wanted.first};
  return {.variable = own_index(writer, axes), .highest = last, .base = wanted.first, .scale = wanted.step};
}

term slice_or_fill(term source, int dim, const device_offset& start, std::int64_t length, local_id filler) {
  const std::int64_t size = source.sizes()[dim];
  const auto [least, most] =
      std::minmax({start.base + (start.scale * start.lowest), start.base + (start.scale * start.highest)});
  const padding_dim room{.low = std::max<std::int64_t>(-least, 0),
                         .high = std::max<std::int64_t>(most + length - size, 0)};
  source = window_halo_impl::padded(source, dim, room, filler);
  if (least == most) return slice(source, dim, {least + room.low, least + room.low + length});

  const term variable = convert(start.variable, index_type_for(size + room.low + room.high));
  return dynamic_slice(source, dim, (variable * start.scale) + (start.base + room.low), length);
}

}  // namespace tessera::detail
