// Where the operand is split along a dimension that the indices choose from, each device runs the op with indices
// into its own tile. A gather then masks what others own, and a scatter drops it as out of range. Slices that may
// straddle two tiles find margins around the tile, so that they are neither clamped nor dropped.
//
//   rows |0 1 2 3|4 5 6 7|, indices {1, 6}      the devices read {1, 6} and {-3, 2}, and keep rows 1 and 6 of those

#include <algorithm>

#include <tessera/ir/detail/index_roles.hpp>
#include <tessera/spmd/detail/ops/local_slices.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace gather_scatter_impl {

/// Index vectors taken apart: an array of starts for each of some dimensions of the operand.
struct index_parts {
  dim_list dims;
  small_vector<term, 4> starts;
};

/// A split dimension that the indices leave out starts at 0, which is another index on each tile, so it gets a part
/// too.
inline index_parts split_index_vectors(local_slices& slices, const index_roles& roles, term indices) {
  const extents batch = roles.batch_sizes(indices.sizes());
  index_parts parts{.dims = roles.indexed};
  for (int part = 0; part < roles.indexed.size(); ++part) {
    parts.starts.push_back(
        reshape(roles.indexed.size() > 1 ? slice(indices, roles.vector_dim, {part, part + 1}) : indices, batch));
  }
  for (const int dim : slices.split_dims()) {
    if (parts.dims.contains(dim)) continue;
    parts.dims.push_back(dim);
    parts.starts.push_back(splat(slices.index(0), batch));
  }
  return parts;
}

inline term join_index_vectors(const index_parts& parts, int vector_dim) {
  extents sizes = parts.starts[0].sizes();
  sizes.insert_at(vector_dim, 1);
  local_list columns;
  for (const term part : parts.starts) columns.push_back(reshape(part, sizes));
  return concatenate(*parts.starts[0].writer, columns, vector_dim);
}

/// Marks the elements of slices of `sizes` that lie in the tile along `dim`, given their starts in it.
inline term owned_along(local_slices& slices, const index_roles& roles, int dim, term starts, const extents& sizes) {
  dim_list batch_dims;
  for (const batch_dim batch : roles.batch_dims(sizes.size())) batch_dims.push_back(batch.of_slices);
  const auto for_slices = [&](term each) { return roles.window.empty() ? each : broadcast(each, batch_dims, sizes); };
  const std::int64_t limit = slices.tile_extents()[dim];
  const std::optional<int> along = roles.window_dim(dim);
  if (!along || sizes[*along] == 1) return for_slices(in_range(starts, limit));
  return in_range(slices.counted_from(for_slices(starts), sizes, *along), limit);
}

/// Whether the tile of the indices, which are this operand, has padding. That is neither sorted nor unique.
inline bool has_padding(chooser& choices, const node& at, const strategy& chosen, std::size_t operand) {
  return !divides_evenly(choices.flat.placements[chosen.places[operand]],
                         choices.flat.type_of(choices.flat.operands(at)[operand]).sizes);
}

/// Devices that share out the updates must ignore their padding, and between them take in the operand once.
inline void guard_partial_scatter(partitioner& context, const node& at, const strategy& chosen, local_list& operands) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const placement_id result = chosen.places.back();
  const ordered_axes sharers = flat.placements.unreduced_axes(result);
  if (sharers.digits.empty()) return;
  const factor_map& rule = flat.rule_of(at);
  const element_type type = partial_type(flat, at);
  for (const int array : {0, 2}) operands[array] = convert(writer[operands[array]], type);
  for (const auto [dim, factor] : rule.entries(2)) {
    if (rule.kind(factor) != factor_kind::reduced) continue;
    const split_dim along{dim, rule.size(factor), flat.placements.axes(chosen.assignment, factor)};
    operands[2] = neutral_padding(writer[operands[2]], along, rule.combiner());
  }
  if (is_identity_of(rule.combiner(), flat, flat.operands(at)[0])) return;
  operands[0] = on_first_device(writer[operands[0]], sharers, rule.combiner());
}

/// Starts in the tile with its margins. A slice that does not fit in the whole array is dropped by every device.
inline void to_tile_indices(local_slices& slices, index_parts& parts) {
  const extents margins = slices.overhang();
  for (int part = 0; part < parts.dims.size(); ++part) {
    const int dim = parts.dims[part];
    const std::int64_t limit = std::max<std::int64_t>(slices.last_start(dim) + 1, 0);
    term& starts = parts.starts[part];
    starts = slices.clamped(starts, -1, limit);
    if (!slices.split_dims().contains(dim)) continue;
    const term fits = in_range(starts, limit);
    const term in_tile = slices.local(starts, dim) + margins[dim];
    starts = select(fits, in_tile, slices.index(-1));
  }
}

}  // namespace gather_scatter_impl

void lower_gather(partitioner& context, const node& at) {
  using namespace gather_scatter_impl;
  program_writer& writer = context.writer;
  const strategy chosen = choose_strategy(context.choices, at);
  local_list operands = operand_tiles(context, at, chosen);
  const auto& whole = context.flat.op_of(at).as<gather_op>();
  const index_roles roles = roles_of(whole);
  const shape& gathered = context.flat.type_of(context.flat.results(at)[0]);
  const shape result =
      array_shape(gathered.type, tile_sizes(context.flat.placements[chosen.places.back()], gathered.sizes));
  local_slices slices(context, at, chosen, roles.slice_sizes_of(gathered.sizes));

  gather_op gather = whole;
  for (int dim = 0; dim < gather.slice_sizes.size(); ++dim) {
    if (const std::optional<int> along = roles.window_dim(dim)) gather.slice_sizes[dim] = result[*along];
  }
  if (!slices.split_dims().empty() || has_padding(context.choices, at, chosen, 1)) gather.indices_are_sorted = false;
  if (slices.split_dims().empty()) {
    define_results(context, at, chosen, writer.restate_as(gather, at.source, operands, result));
    return;
  }

  const extents margins = slices.overhang();
  index_parts parts = split_index_vectors(slices, roles, writer[operands[1]]);
  std::optional<term> owned;
  for (int part = 0; part < parts.dims.size(); ++part) {
    const int dim = parts.dims[part];
    term& starts = parts.starts[part];
    starts = slices.local(slices.clamped(starts, 0, std::max<std::int64_t>(slices.last_start(dim), 0)), dim);
    if (!slices.split_dims().contains(dim)) continue;
    const term inside = owned_along(slices, roles, dim, starts, result.sizes);
    owned = owned ? *owned & inside : inside;
    starts = starts + margins[dim];
  }
  gather.start_index_map = parts.dims;
  operands = {with_margins(writer[operands[0]], margins), join_index_vectors(parts, roles.vector_dim)};
  define_results(context, at, chosen, only_where_owned(writer.restate_as(gather, at.source, operands, result), *owned),
                 by_owner);
}

void lower_scatter(partitioner& context, const node& at) {
  using namespace gather_scatter_impl;
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const strategy chosen = choose_strategy(context.choices, at);
  const std::size_t count = flat.results(at).size();
  const auto& whole = flat.op_of(at).as<scatter_op>();
  const index_roles roles = roles_of(whole);
  local_slices slices(context, at, chosen, roles.slice_sizes_of(flat.type_of(flat.operands(at).back()).sizes));
  local_list operands = operand_tiles(context, at, chosen);
  guard_partial_scatter(context, at, chosen, operands);
  const extents margins = slices.overhang();

  scatter_op scatter = whole;
  const bool needs_tile_indices = !slices.split_dims().empty();
  if (needs_tile_indices || has_padding(context.choices, at, chosen, count)) {
    scatter.indices_are_sorted = scatter.unique_indices = false;
  }
  if (needs_tile_indices) {
    index_parts parts = split_index_vectors(slices, roles, writer[operands[count]]);
    to_tile_indices(slices, parts);
    scatter.scatter_dims_to_operand_dims = parts.dims;
    operands[count] = join_index_vectors(parts, roles.vector_dim);
  }
  const std::span<local_id> arrays = std::span(operands).first(count);
  for (local_id& array : arrays) array = with_margins(writer[array], margins);
  const local_list updated =
      writer.leaves_of(writer.restate_as(scatter, at.source, operands, writer.shape_of_all(arrays)));
  for (std::size_t array = 0; array < count; ++array) {
    context.define(flat.results(at)[array], {without_margins(writer[updated[array]], margins),
                                             chosen.places[at.operand_count + array], flat.rule_of(at).combiner()});
  }
}

}  // namespace tessera::detail
