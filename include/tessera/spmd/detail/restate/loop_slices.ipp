#include <algorithm>
#include <unordered_map>

#include <tessera/spmd/detail/graph/carried.hpp>
#include <tessera/spmd/detail/restate/index_tables.hpp>
#include <tessera/spmd/detail/restate/known_values.hpp>
#include <tessera/spmd/detail/restate/loop_slices.hpp>

namespace tessera::detail {
namespace loop_slices_impl {

// Tiles of so many rows lose little to padding.
constexpr std::int64_t rows_that_hide_padding = 4;

/// `where`, with a dimension more after `dim` that has the digits of `dim`.
inline placement with_inner_split(const placement& where, int dim) {
  placement moved = manual_part(where);
  for (int each = 0; each < where.min_rank(); ++each) moved.split(each < dim ? each : each + 1, where.axes(each));
  return moved;
}

/// Returns whether the starts allow it.
inline bool rebalance(graph_editor& edits, known_values& known, node_id loop, node_id slice, int dim) {
  graph& flat = edits.flat;
  const std::span<const value_id> operands = flat.operands(flat.nodes[slice]);
  const value_id result = flat.results(flat.nodes[slice])[0];
  const value& batch = flat.values[operands[0]];
  const shape& whole = flat.type_of(operands[0]);
  const std::int64_t length = flat.type_of(result)[dim];
  const std::int64_t pieces = whole[dim] / length;
  if (whole[dim] % length != 0 || whole.rank() == max_rank) return false;
  if (!batch.outer || batch.carried || batch.manual != placement_id::replicated ||
      flat.results(flat.nodes[loop]).empty())
    return false;
  const auto starts = known.in_each_trip(flat.nodes[loop], operands[1 + dim]);
  const auto is_aligned = [&](std::int64_t start) { return start % length == 0; };
  const auto type = flat.type_of(operands[1 + dim]).type;
  if (!starts || bit_width(type) < 32 || length > INT32_MAX || !std::ranges::all_of(*starts, is_aligned)) return false;

  edits.work_for(loop);
  const draft_term outside = reshape(edits.take(*batch.outer), with_dim_as(whole.sizes, dim, {pieces, length}));
  edits.work_for(slice);
  const placement_id where = flat.placements.intern(with_inner_split(flat.placements[batch.where], dim),
                                                    flat.placements.order_of(batch.where));
  const draft_term inside = edits.bring_into(loop, outside, where);
  small_vector<draft_id, 6> firsts;
  for (const value_id start : operands.subspan(1)) firsts.push_back(edits.take(start));
  firsts[dim] = edits[firsts[dim]] / length;
  firsts.insert_at(dim + 1, edits.integer(type, 0));
  edits.redefine(result, dynamic_slice(inside, firsts, with_dim_as(flat.type_of(result).sizes, dim, {1, length})));
  return true;
}

/// Whether a microbatch of this length is worth splitting so.
inline bool splits_well(std::int64_t length, axis_span axes) {
  return length % index_count(axes) == 0 || length >= rows_that_hide_padding * index_count(axes);
}

/// For a slice that takes one of the microbatches into which a reshape before the loop has cut a split batch.
inline bool split_stacked_microbatch(graph_editor& edits, node_id loop, node_id slice) {
  graph& flat = edits.flat;
  const std::span<const value_id> operands = flat.operands(flat.nodes[slice]);
  const value_id result = flat.results(flat.nodes[slice])[0];
  const value& stack = flat.values[operands[0]];
  if (!stack.outer || stack.carried || stack.manual != placement_id::replicated || flat.values[result].annotated ||
      flat.values[*stack.outer].annotated || flat.results(flat.nodes[loop]).empty())
    return false;
  const node& cut = flat.producer_of(*stack.outer);
  if (cut.kind != node_kind::op || cut.code != opcode::reshape) return false;
  const value& batch = flat.values[flat.operands(cut)[0]];
  const extents& sizes = flat.types[stack.type].sizes;
  const order_id order = flat.placements.order_of(batch.where);
  const std::optional<placement_id> present = flat.placements.in_order(flat.values[result].where, order);
  if (sizes.size() < 2 || sizes[0] == 1 || !present || flat.type_of(result).sizes != with_dim_as(sizes, 0, {1}) ||
      flat.types[batch.type].rank() + 1 != sizes.size() ||
      with_dim_as(flat.types[batch.type].sizes, 0, {sizes[0], sizes[1]}) != sizes)
    return false;
  const axis_span axes = flat.placements[batch.where].axes(0);
  if (axes.empty() || !splits_well(sizes[1], axes)) return false;
  // The digits that split a microbatch already stay in front, so that what follows from it is only refined.
  placement finer = flat.placements[*present];
  axis_list wanted;
  for (const digit axis : finer.axes(1)) append_axis(wanted, axis);
  const bool is_cut_between_digits = !wanted.empty() && flat.placements.order_of(stack.where) == order;
  for (const digit axis : is_cut_between_digits ? flat.placements[stack.where].axes(0) : axes)
    append_axis(wanted, axis);
  if (!refine(finer, 1, wanted)) return false;

  edits.work_for(loop);
  const draft_term outside = reshape(edits.take(flat.operands(cut)[0]), sizes);
  edits.work_for(slice);
  small_vector<draft_id, 6> given{edits.bring_into(loop, outside, flat.placements.intern(finer, order))};
  for (const value_id start : operands.subspan(1)) given.push_back(edits.take(start));
  edits.redefine(result, edits.restate(given, flat.type_of(result)));
  return true;
}

inline void split_microbatch(graph_editor& edits, known_values& known, node_id loop, node_id slice) {
  graph& flat = edits.flat;
  const value& batch = flat.values[flat.operands(flat.nodes[slice])[0]];
  const value_id result = flat.results(flat.nodes[slice])[0];
  const order_id order = flat.placements.order_of(batch.where);
  const std::optional<placement_id> present = flat.placements.in_order(flat.values[result].where, order);
  for (int dim = 0; present && dim < flat.placements[batch.where].min_rank(); ++dim) {
    const axis_span axes = flat.placements[batch.where].axes(dim);
    const std::int64_t length = flat.type_of(result)[dim];
    if (axes.empty() || length == flat.types[batch.type][dim] || !splits_well(length, axes)) continue;
    placement finer = flat.placements[*present];
    const bool is_open = !flat.values[result].annotated && refine(finer, dim, axes);
    if (!same_axes(finer.axes(dim), axes) || (!is_open && !same_axes(flat.placements[*present].axes(dim), axes)))
      continue;
    if (!rebalance(edits, known, loop, slice, dim) && is_open)
      edits.suggest(result, flat.placements.intern(finer, order));
    return;
  }
}

inline void split_stacks(graph_editor& edits, const node& loop, const region& body) {
  graph& flat = edits.flat;
  std::unordered_map<type_id, small_vector<placement_id, 2>> read;
  for (const value_id input : body.inputs) {
    const value& stack = flat.values[input];
    if (!stack.carried && stack.use_count > 0 && !read[stack.type].contains(stack.where))
      read[stack.type].push_back(stack.where);
  }
  for (const carried_value& each : carried_by(flat, loop)) {
    const value& stack = flat.values[each.in_body];
    const node& update = flat.producer_of(each.next);
    if (update.code != opcode::dynamic_update_slice || flat.operands(update)[0] != each.in_body || stack.annotated ||
        flat.values[each.result].annotated || read[stack.type].contains(stack.where))
      continue;
    for (const placement_id model : read[stack.type]) {
      const std::optional<placement_id> present =
          flat.placements.in_order(stack.where, flat.placements.order_of(model));
      if (!present) continue;
      placement finer = flat.placements[*present];
      if (!absorb(finer, flat.placements[model]) || finer != flat.placements[model]) continue;
      edits.suggest(each.in_body, model);
      break;
    }
  }
}

}  // namespace loop_slices_impl

void split_loop_slices(graph_editor& edits) {
  const graph& flat = edits.flat;
  if (flat.regions.size() == 1) return;
  known_values known(flat);
  for (const node_id loop : flat.live_nodes) {
    const node& at = flat.nodes[loop];
    if (!at.is_loop() || at.kind != node_kind::op || !at.live) continue;
    const region& body = flat.regions[nth_region(at.first_region, 1)];
    loop_slices_impl::split_stacks(edits, at, body);
    for (const node_id slice : body.schedule) {
      if (flat.nodes[slice].code != opcode::dynamic_slice || !edits.may_replace(flat.nodes[slice])) continue;
      if (!loop_slices_impl::split_stacked_microbatch(edits, loop, slice))
        loop_slices_impl::split_microbatch(edits, known, loop, slice);
    }
  }
}

}  // namespace tessera::detail
