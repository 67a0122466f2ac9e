#include <algorithm>

#include <tessera/spmd/detail/restate/index_tables.hpp>
#include <tessera/spmd/detail/restate/tile_order.hpp>

namespace tessera::detail {
namespace tile_order_impl {

// An array that enters the order takes an exchange for each.
constexpr int most_parts = 16;

inline const placement& place_of(const graph& flat, value_id id) { return flat.placements[flat.values[id].where]; }

inline std::int64_t tile_bytes(const graph& flat, value_id id) {
  return flat.tile_shape(flat.values[id].type, flat.values[id].where).byte_size();
}

/// The dimensions of `several` that a reshape makes dimension `dim` of `one` from, less those of size 1. There are none
/// unless they make up just that.
inline dim_list dims_flattened(const shape& several, const shape& one, int dim) {
  const std::int64_t before = product(std::span(one.sizes).first(static_cast<std::size_t>(dim)));
  dim_list found;
  std::int64_t passed = 1;
  for (int each = 0; each < several.rank() && passed < before * one[dim]; passed *= several[each++]) {
    if (passed < before && passed * several[each] > before) return {};
    if (passed >= before && several[each] > 1) found.push_back(each);
  }
  return passed == before * one[dim] ? found : dim_list();
}

/// The one dimension along which a slice, a pad or a concatenation moves elements, if it does so in plain runs.
inline std::optional<int> moved_dim(const graph& flat, const node& at) {
  if (at.kind != node_kind::op || !at.rule) return std::nullopt;
  if (at.code != opcode::slice && at.code != opcode::pad && at.code != opcode::concatenate) return std::nullopt;
  std::optional<int> found;
  for (int dim = 0; dim < flat.rule_of(at).factor_count(); ++dim) {
    if (flat.rule_of(at).kind(dim) == factor_kind::exchanged && std::exchange(found, dim)) return std::nullopt;
  }
  if (!found) return std::nullopt;
  if (const auto* const slice = flat.attributes_of<slice_op>(at); slice != nullptr && slice->slice[*found].stride != 1)
    return std::nullopt;
  if (const auto* const pad = flat.attributes_of<pad_op>(at); pad != nullptr && pad->padding[*found].interior != 0)
    return std::nullopt;
  for (std::size_t index = 0; const joined_part& part : at.segments.in(flat.segment_pool)) {
    if (part.mapping_ops > 0 || part.length != flat.type_of(flat.operands(at)[index++])[*found]) return std::nullopt;
  }
  return found;
}

inline extents bounds_of_parts(const graph& flat, const node& at) {
  extents bounds{0};
  for (const joined_part& part : at.segments.in(flat.segment_pool)) bounds.push_back(part.target_start + part.length);
  return bounds;
}

/// Where the slices among `users` cut dimension `dim`.
inline extents bounds_of_slices(const graph& flat, std::span<const node_id> users, int dim, std::int64_t size) {
  extents bounds{0, size};
  for (const node_id id : users) {
    const node& user = flat.nodes[id];
    if (bounds.size() > most_parts + 1) break;
    if (user.code != opcode::slice || moved_dim(flat, user) != dim) continue;
    const slice_dim range = flat.op_of(user).as<slice_op>().slice[dim];
    for (const std::int64_t bound : {range.start, range.limit}) {
      if (!bounds.contains(bound)) bounds.push_back(bound);
    }
  }
  std::ranges::sort(bounds);
  return bounds;
}

}  // namespace tile_order_impl

std::optional<std::pair<tile_order, native_op>> tile_order::wanted_by(const graph& flat, const node& at,
                                                                      std::span<const node_id> users) {
  using namespace tile_order_impl;
  const auto tensors = flat.tensors(at);
  const auto with_native = [&](const tile_order& order, int tensor,
                               int dim) -> std::optional<std::pair<tile_order, native_op>> {
    const std::optional<native_op> native = order.as_native(flat, at, tensor, dim);
    return native && native->saves > 0 ? std::optional(std::pair(order, *native)) : std::nullopt;
  };
  for (int one = 0; at.code == opcode::reshape && one < 2; ++one) {
    const shape& several = flat.type_of(tensors[1 - one]);
    for (int dim = 0; dim < flat.type_of(tensors[one]).rank(); ++dim) {
      tile_order order;
      bool has_gaps = false;
      bool divides = true;
      for (const int each : dims_flattened(several, flat.type_of(tensors[one]), dim)) {
        const int tiles = place_of(flat, tensors[1 - one]).tile_count(each);
        has_gaps = has_gaps || (tiles > 1 && order.sizes_ != order.tiles_);
        divides = divides && several[each] % tiles == 0;
        order.sizes_.push_back(several[each]);
        order.tiles_.push_back(tiles);
      }
      if (has_gaps && divides) return with_native(order, one, dim);
    }
  }
  const std::optional<int> dim = at.code == opcode::pad ? std::nullopt : moved_dim(flat, at);
  if (!dim) return std::nullopt;
  const int whole = at.code == opcode::slice ? 0 : static_cast<int>(at.operand_count);
  tile_order order;
  order.tiles_ = {place_of(flat, tensors[whole]).tile_count(*dim)};
  if (order.tiles_[0] == 1) return std::nullopt;
  order.bounds_ =
      whole == 0 ? bounds_of_slices(flat, users, *dim, flat.type_of(tensors[0])[*dim]) : bounds_of_parts(flat, at);
  const auto divides = [&](std::int64_t bound) { return bound % order.tiles_[0] == 0; };
  if (order.bounds_.size() > most_parts + 1 || !std::ranges::all_of(order.bounds_, divides)) return std::nullopt;
  return with_native(order, whole, *dim);
}

bool tile_order::is_part(std::int64_t start, std::int64_t limit) const {
  const int index = bounds_.index_of(start);
  return index + 1 < bounds_.size() && bounds_[index + 1] == limit;
}

std::optional<native_op> tile_order::as_native(const graph& flat, const node& at, int tensor, int dim) const {
  using namespace tile_order_impl;
  const auto tensors = flat.tensors(at);
  const shape& ordered = flat.type_of(tensors[tensor]);
  if (ordered.rank() + (2 * tiles_.size()) > max_rank) return std::nullopt;
  native_op found{tensor, dim};
  if (is_flattened()) {
    if (at.code != opcode::reshape) return std::nullopt;
    extents sizes;
    extents tiles;
    for (const int each : dims_flattened(flat.type_of(tensors[1 - tensor]), ordered, dim)) {
      sizes.push_back(flat.type_of(tensors[1 - tensor])[each]);
      tiles.push_back(place_of(flat, tensors[1 - tensor]).tile_count(each));
    }
    if (tiles == tiles_) found.saves = tile_bytes(flat, tensors[tensor]);
    return sizes == sizes_ ? std::optional(found) : std::nullopt;
  }

  const bool is_whole = at.code == opcode::slice ? tensor == 0 : tensor == static_cast<int>(at.operand_count);
  if (moved_dim(flat, at) != dim || !is_whole || ordered[dim] != bounds_.back()) return std::nullopt;
  if (const auto* const slice = flat.attributes_of<slice_op>(at)) {
    if (!is_part(slice->slice[dim].start, slice->slice[dim].limit)) return std::nullopt;
  } else if (const auto* const pad = flat.attributes_of<pad_op>(at)) {
    if (!is_part(pad->padding[dim].low, ordered[dim] - pad->padding[dim].high)) return std::nullopt;
  } else if (bounds_of_parts(flat, at) != bounds_) {
    return std::nullopt;
  }
  for (int index = 0; index < std::ssize(tensors); ++index) {
    if (index != tensor && place_of(flat, tensors[index]).tile_count(dim) == tiles_[0])
      found.saves += tile_bytes(flat, tensors[index]);
  }
  return found;
}

draft_term tile_order::flatten(draft_term array, const extents& sizes, int dim) const {
  extents digits;
  for (int each = 0; each < sizes_.size(); ++each) digits.append(extents{tiles_[each], sizes_[each] / tiles_[each]});
  array = reshape(array, with_dim_as(sizes, dim, digits));
  dim_list order;
  for (int each = 0; each < array.rank(); ++each) {
    const int digit = each - dim;
    const bool is_digit = digit >= 0 && digit < digits.size();
    order.push_back(is_digit ? dim + (2 * (digit % sizes_.size())) + (digit / sizes_.size()) : each);
  }
  return reshape(transpose(array, order), sizes);
}

draft_term tile_order::unflatten(draft_term array, int dim, const extents& sizes) const {
  extents digits = tiles_;
  for (int each = 0; each < sizes_.size(); ++each) digits.push_back(sizes_[each] / tiles_[each]);
  array = reshape(array, with_dim_as(array.sizes(), dim, digits));
  dim_list order;
  for (int each = 0; each < array.rank(); ++each) {
    const int digit = each - dim;
    const bool is_digit = digit >= 0 && digit < digits.size();
    order.push_back(is_digit ? dim + (digit / 2) + ((digit % 2) * sizes_.size()) : each);
  }
  return reshape(transpose(array, order), sizes);
}

draft_term tile_order::by_tiles(draft_term array, int dim) const {
  return reshape(array, with_dim_as(array.sizes(), dim, {tiles_[0], array.sizes()[dim] / tiles_[0]}));
}

draft_term tile_order::join(std::span<const draft_id> parts, graph_editor& edits, int dim) const {
  small_vector<draft_id, 4> pieces;
  for (const draft_id each : parts) pieces.push_back(by_tiles(edits[each], dim));
  return reshape(concatenate(edits, pieces, dim + 1), edits[parts[0]].sizes_with(dim, bounds_.back()));
}

draft_term tile_order::part(draft_term array, int dim, std::int64_t start, std::int64_t limit) const {
  const draft_term pieces = slice(by_tiles(array, dim), dim + 1, {start / tiles_[0], limit / tiles_[0]});
  return reshape(pieces, array.sizes_with(dim, limit - start));
}

draft_term tile_order::write_native(graph_editor& edits, const node& at, native_op how,
                                    std::span<const draft_id> operands) const {
  const extents& sizes = edits.flat.type_of(edits.flat.results(at)[0]).sizes;
  const draft_term first = edits[operands[0]];
  if (is_flattened()) return how.tensor == 0 ? unflatten(first, how.dim, sizes) : flatten(first, sizes, how.dim);
  if (const auto* const slice = edits.flat.attributes_of<slice_op>(at))
    return part(first, how.dim, slice->slice[how.dim].start, slice->slice[how.dim].limit);
  if (const auto* const pads = edits.flat.attributes_of<pad_op>(at)) {
    const padding_dim amounts = pads->padding[how.dim];
    return reshape(
        pad(by_tiles(first, how.dim), operands[1], how.dim + 1, {amounts.low / tiles_[0], amounts.high / tiles_[0]}),
        sizes);
  }
  return join(operands, edits, how.dim);
}

draft_term tile_order::enter(draft_term array, int dim) const {
  if (is_flattened()) return flatten(array, array.sizes(), dim);
  small_vector<draft_id, 4> parts;
  for (int each = 0; each + 1 < bounds_.size(); ++each)
    parts.push_back(slice(array, dim, {bounds_[each], bounds_[each + 1]}));
  return join(parts, *array.writer, dim);
}

draft_term tile_order::leave(draft_term array, int dim) const {
  if (is_flattened()) return unflatten(array, dim, array.sizes());
  small_vector<draft_id, 4> parts;
  for (int each = 0; each + 1 < bounds_.size(); ++each)
    parts.push_back(part(array, dim, bounds_[each], bounds_[each + 1]));
  return concatenate(*array.writer, parts, dim);
}

}  // namespace tessera::detail
