#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include <tessera/spmd/detail/halo/halo_cost.hpp>

namespace tessera::detail {

namespace halo_cost_impl {

inline double price_of(const chooser& choices, placement_id where, int dim, double bytes, std::int64_t rounds) {
  const reshard_options& options = choices.options.reshard;
  if (!options.collectives.collective_permute) return std::numeric_limits<double>::infinity();
  const auto [digits, order] = choices.flat.placements.axes(where, dim);
  return options.prices().of({.bytes = bytes, .rounds = rounds, .axes = digits, .device_order = order});
}

}  // namespace halo_cost_impl

double halo_cost(const chooser& choices, const shape& input, placement_id split, int dim,
                 const tile_intervals& wanted) {
  const placement& where = choices.flat.placements[split];
  extents sizes = tile_sizes(where, input.sizes);
  if (product(sizes) == 0 || wanted.length == 0) return 0;
  const std::int64_t tile_size = std::exchange(sizes[dim], 1);
  const int last_used = wanted.used_tiles.value_or(where.tile_count(dim)) - 1;
  const auto last_full = static_cast<int>(ceil_div(input[dim], tile_size)) - 1;
  const auto before = [&](int index) { return (index * (tile_size - wanted.step)) - wanted.first; };
  const auto after = [&](int index) { return wanted.length - tile_size - before(index); };
  // Both are linear in the tile's index. The first tile has nothing before it, nor the last after it.
  std::int64_t rows = 0;
  if (last_used > 0) rows += std::max<std::int64_t>({0, before(1), before(last_used)});
  if (last_full > 0) rows += std::max<std::int64_t>({0, after(0), after(std::min(last_used, last_full - 1))});
  if (rows == 0) return 0;
  rows = std::min({rows, wanted.length, input[dim]});
  // In a round a tile takes from one other, and gives to one other.
  std::int64_t rounds = ceil_div(rows, tile_size);
  const std::int64_t takers = std::min<std::int64_t>(
      last_used, std::min(tile_size, input[dim]) / std::max<std::int64_t>(std::abs(wanted.step), 1));
  if (takers > rounds) {
    rounds = takers;
    rows = takers * std::min(wanted.length, tile_size);
  }
  if (wanted.step != tile_size && rounds > std::int64_t{4} * choices.options.reshard.max_collectives)
    return std::numeric_limits<double>::infinity();
  const double bytes = static_cast<double>(rows) * static_cast<double>(product(sizes)) * byte_width(input.type);
  return halo_cost_impl::price_of(choices, split, dim, bytes, rounds);
}

double segments_cost(const chooser& choices, const shape& input, placement_id split, int dim,
                     std::span<const segment> segments, std::int64_t length) {
  const placement& where = choices.flat.placements[split];
  extents sizes = tile_sizes(where, input.sizes);
  const std::int64_t tile_size = std::exchange(sizes[dim], 1);
  const double row_bytes = static_cast<double>(product(sizes)) * byte_width(input.type);
  double cost = 0;
  const int count = where.tile_count(dim);
  for (const overlap_turn& turn : turns_for(segments, tile_size, length, count)) {
    if (!turn.is_diagonal)
      cost += halo_cost_impl::price_of(choices, split, dim, row_bytes * static_cast<double>(turn.length), 1);
  }
  return cost;
}

}  // namespace tessera::detail
