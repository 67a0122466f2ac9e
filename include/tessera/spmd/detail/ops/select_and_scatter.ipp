// A select-and-scatter on tiles. Each device takes the windows of its own tile of the source: it fetches what they
// cover, scatters into an array of that size, and hands back the parts that lie in other devices' tiles.
//
//   input |0 1 2 3|4 5 6 7|, size=3 stride=2      the first device scatters into 0..4, and hands 4 to the second

#include <algorithm>
#include <vector>

#include <tessera/hlo/combiner.hpp>
#include <tessera/spmd/detail/halo/window_halo.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace select_and_scatter_impl {

/// No filler loses to every element under every `select`, so padding has to stay the op's own. Each device therefore
/// runs the op, padding and all, on a part of the array that holds what its windows cover, and shares the
/// array's edge if they pass it. That part's other windows scatter the identity.
struct subarray {
  std::int64_t size = 0;
  std::int64_t positions = 0;
  device_offset first_window;  ///< Counted from the device's own first.
};

struct split_window {
  split_dim along;
  window_dim window;
  std::int64_t positions = 0;
  tile_intervals covered;
  std::optional<subarray> part;
};

inline subarray subarray_for(program_writer& writer, const split_window& split) {
  const window_dim& window = split.window;
  const ordered_axes axes = split.along.axes;
  const std::int64_t each = split.covered.step / window.stride;
  const std::int64_t lead = ceil_div(window.padding_low, window.stride);
  const std::int64_t least_size = split.covered.length + (lead * window.stride) - window.padding_low;
  const std::int64_t last_start = std::max<std::int64_t>(split.along.size - least_size, 0) / window.stride;

  const term own = own_index(writer, axes, each, index_type_for((each * index_count(axes.digits)) + lead + last_start));
  const term start = min(max(own - integer_like(own, lead), 0), last_start);
  return {.size = split.along.size - (last_start * window.stride),
          .positions = split.positions - last_start,
          .first_window = {.variable = start - own,
                           .lowest = std::min(-lead, last_start - ((*split.covered.used_tiles - 1) * each))}};
}

/// Where that part starts in what the device's windows cover, or with a `sign` of -1 the other way round.
inline device_offset subarray_start(const split_window& split, int sign) {
  device_offset start = split.part->first_window;
  start.base = sign * split.window.padding_low;
  start.scale = sign * split.window.stride;
  return start;
}

/// The reverse of fetch_intervals: each tile gets the combination of all that the intervals hold of it.
inline term return_intervals(term intervals, const split_window& split, opcode combiner, term identity) {
  const split_dim& along = split.along;
  const tile_intervals& held = split.covered;
  const int count = along.tile_count();
  const std::int64_t tile_size = ceil_div(along.size, count);
  const auto receivers = static_cast<int>(ceil_div(along.size, tile_size));
  const std::int64_t last_sender = *held.used_tiles - 1;
  const std::int64_t drift = held.step - tile_size;
  const auto [least_lag, most_lag] = std::minmax({held.first, held.first + (last_sender * drift)});
  const std::int64_t last_hop = std::min<std::int64_t>(floor_div(most_lag + held.length - 1, tile_size), count);

  std::optional<term> total;
  for (std::int64_t hop = std::max(floor_div(least_lag, tile_size), -last_sender); hop <= last_hop; ++hop) {
    // What any device has for the one `hop` tiles after it.
    const std::int64_t from = std::max<std::int64_t>(-hop, 0);
    const std::int64_t to = std::min(last_sender, receivers - 1 - hop);
    const auto target_in = [&](std::int64_t sender) { return (hop * tile_size) - held.first - (sender * drift); };
    const std::int64_t begin = std::max<std::int64_t>(std::min(target_in(from), target_in(to)), 0);
    const std::int64_t width = std::min(std::max(target_in(from), target_in(to)) + tile_size, held.length) - begin;
    if (from > to || width <= 0) continue;
    term piece = slice(intervals, along.dim, {begin, begin + width});
    if (hop != 0) {
      piece = fetch_intervals(piece, {along.dim, width * (last_sender + 1), along.axes},
                              {-hop * width, width, width, receivers}, identity.id);
    }
    const tile_intervals own{(hop * held.step) - held.first - begin, -drift, tile_size, receivers};
    piece = slice_or_fill(piece, along.dim, start_of(*intervals.writer, along.axes, own), tile_size, identity);
    total = total ? apply(combiner, *total, piece) : piece;
  }
  return total ? *total : splat(identity, intervals.sizes_with(along.dim, tile_size));
}

inline double reshard_costs(chooser& choices, const node& at, const strategy& chosen) {
  const auto tensors = choices.flat.tensors(at);
  const auto places = chosen.places;
  const value& result = choices.flat.values[tensors[3]];
  return choices.cost_of_tile(tensors[0], places[0]) + choices.cost_of_tile(tensors[1], places[1]) +
         choices.cost_of_reshard(result.type, places[3], result.where);
}

/// Of the halos along one dimension, there and back.
inline double halos_cost(const chooser& choices, const node& at, const strategy& way, factor_map::entry along) {
  const graph& flat = choices.flat;
  const int count = flat.placements[way.places[0]].tile_count(along.dim);
  if (count == 1 || flat.rule_of(at).kind(along.factor) != factor_kind::exchanged) return 0;
  const window_dim& window = flat.op_of(at).as<reduce_window_op>().window[static_cast<std::size_t>(along.dim)];
  const tile_intervals covered = covered_by_tiles(window, flat.type_of(flat.operands(at)[1])[along.dim], count);
  return 2 * halo_cost(choices, flat.type_of(flat.operands(at)[0]), way.places[0], along.dim, covered);
}

/// The cheapest strategy, with those dimensions whole whose halos would cost more.
inline strategy choose_with_halos(chooser& choices, const node& at) {
  if (const strategy* const settled = choices.settled_for(at)) return *settled;
  strategy chosen = choose_strategy(choices, at);
  for (const factor_map::entry along : choices.flat.rule_of(at).entries(0)) {
    const double halos = halos_cost(choices, at, chosen, along);
    if (halos == 0) continue;
    const strategy unsplit = choices.strategies.without_factor(at, chosen, along.factor);
    if (reshard_costs(choices, at, unsplit) < reshard_costs(choices, at, chosen) + halos) chosen = unsplit;
  }
  return chosen;
}

inline std::vector<split_window> split_dims(const graph& flat, const node& at, placement_id where) {
  std::vector<split_window> splits;
  for (const auto [dim, factor] : flat.rule_of(at).entries(0)) {
    const int count = flat.placements[where].tile_count(dim);
    if (count == 1 || flat.rule_of(at).kind(factor) != factor_kind::exchanged) continue;
    const window_dim window = flat.op_of(at).as<reduce_window_op>().window[static_cast<std::size_t>(dim)];
    const std::int64_t positions = flat.type_of(flat.operands(at)[1])[dim];
    splits.push_back({.along = {dim, flat.rule_of(at).size(factor), flat.placements.axes(where, dim)},
                      .window = window,
                      .positions = positions,
                      .covered = covered_by_tiles(window, positions, count)});
  }
  return splits;
}

}  // namespace select_and_scatter_impl

forecast forecasts::select_and_scatter() noexcept {
  using namespace select_and_scatter_impl;
  return {[](chooser& choices, const node& at) { return std::optional(choose_with_halos(choices, at)); },
          [](chooser& choices, const node& at, const strategy& way) {
            double sum = 0;
            for (const factor_map::entry along : choices.flat.rule_of(at).entries(0))
              sum += halos_cost(choices, at, way, along);
            return sum;
          }};
}

void lower_select_and_scatter(partitioner& context, const node& at) {
  using namespace select_and_scatter_impl;
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const strategy chosen = choose_with_halos(context.choices, at);
  const local_list operands = operand_tiles(context, at, chosen);
  std::vector<split_window> splits = split_dims(flat, at, chosen.places[0]);
  const std::optional<opcode> combiner = hlo::combiner_of(flat.source, flat.source.callees(at.source)[1]);
  if (splits.empty() || !combiner) {
    define_results(context, at, chosen, run_on_tiles(context, at, chosen));
    return;
  }

  term input = writer[operands[0]];
  term source = writer[operands[1]];
  const element_type stated = input.type();
  const element_type type = type_of_parts(*combiner, stated);
  // Starting from +0, as the op nearly always does, no sum can be -0.
  const bool starts_from_identity = is_identity_of(*combiner, flat, flat.operands(at)[2]);
  const term identity = starts_from_identity ? writer.identity(*combiner, type) : writer.neutral(*combiner, type);
  for (const split_window& split : splits) input = fetch_intervals(input, split.along, split.covered);
  input = convert(input, type);
  source = convert(source, type);
  for (const split_window& split : splits) {
    source = mask_padding(source, {split.along.dim, split.positions, split.along.axes}, identity);
  }
  for (split_window& split : splits) {
    if (split.window.padding_low == 0 && split.window.padding_high == 0) continue;
    const subarray& part = split.part.emplace(subarray_for(writer, split));
    input = slice_or_fill(input, split.along.dim, subarray_start(split, 1), part.size, identity);
    source = slice_or_fill(source, split.along.dim, part.first_window, part.positions, identity);
  }
  term made = writer.restate(at.source, local_list{input, source, identity}, input.shape());
  for (const split_window& split : splits) {
    if (!split.part) continue;
    made = slice_or_fill(made, split.along.dim, subarray_start(split, -1), split.covered.length, identity);
  }
  for (const split_window& split : splits) made = return_intervals(made, split, *combiner, identity);
  if (!starts_from_identity) made = apply(*combiner, convert(writer[operands[2]], type), made);
  define_results(context, at, chosen, convert(made, stated));
}

}  // namespace tessera::detail
