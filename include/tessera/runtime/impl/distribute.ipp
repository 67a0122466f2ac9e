#include <algorithm>
#include <limits>
#include <map>

#include <tessera/runtime/compare.hpp>
#include <tessera/runtime/detail/elements.hpp>
#include <tessera/runtime/detail/strides.hpp>
#include <tessera/runtime/distribute.hpp>

namespace tessera::detail::distributing {

inline result<void> check_usable(const sharding& how, const shape& whole, int device_count) {
  if (device_count < 1) return invalid_input("an array cannot be spread over ", device_count, " devices");
  if (how.is_tuple()) return invalid_input("the array ", whole, " cannot have the tuple sharding ", how);
  const auto is_partial = [](subgroup_kind kind) { return kind != subgroup_kind::replicated; };
  if (how.plain_kind() == sharding_kind::manual || how.plain_kind() == sharding_kind::unreduced ||
      std::ranges::any_of(how.subgroups(), is_partial)) {
    return unsupported("the sharding ", how, " does not say which part of ", whole, " each device holds");
  }
  return check_fits(how, whole.rank(), device_count);
}

inline void poison(array& tile) {
  const element_type type = real_part_type(tile.shape().type);
  const std::span<std::byte> bytes = tile.bytes();
  for (std::size_t offset = 0; offset < bytes.size(); offset += static_cast<std::size_t>(byte_width(type))) {
    if (is_floating(type) && type != element_type::f4e2m1fn) {
      store_float(type, &bytes[offset], std::numeric_limits<double>::quiet_NaN());
    } else {
      store_bits(type, &bytes[offset], type == element_type::pred ? 1 : 0x5757575757575757);
    }
  }
}

inline extents sizes_of(const tile_box& box) {
  extents sizes = box.limit;
  for (int dim = 0; dim < sizes.size(); ++dim) sizes[dim] -= box.offset[dim];
  return sizes;
}

/// Copies a box of `sizes` from one index of an array to an index of another.
inline void copy_part(array& to, const extents& to_index, const array& from, const extents& from_index,
                      const extents& sizes) {
  if (sizes.contains(0)) return;
  const int width = byte_width(to.shape().type);
  const extents to_strides = row_major_strides(to.shape().sizes);
  const extents from_strides = row_major_strides(from.shape().sizes);
  copy_box(to.bytes().data() + (offset_of(to_index, to_strides) * width), to_strides,
           from.bytes().data() + (offset_of(from_index, from_strides) * width), from_strides, sizes, width);
}

inline result<bool> agree_within(const array& a, const array& b, const extents& sizes) {
  if (std::ranges::equal(a.bytes(), b.bytes())) return true;
  const shape part = array_shape(a.shape().type, sizes);
  TESSERA_TRY_ASSIGN(array part_of_a, array::zeros(part));
  TESSERA_TRY_ASSIGN(array part_of_b, array::zeros(part));
  copy_part(part_of_a, {}, a, {}, sizes);
  copy_part(part_of_b, {}, b, {}, sizes);
  TESSERA_TRY_ASSIGN(const comparison outcome, compare_arrays(part_of_a, part_of_b));
  return outcome.agrees();
}

}  // namespace tessera::detail::distributing

namespace tessera {

result<std::vector<array>> split_tiles(const array& whole, const sharding& how, int device_count) {
  using namespace detail::distributing;
  TESSERA_TRY(check_usable(how, whole.shape(), device_count));
  const shape form = array_shape(whole.shape().type, tile_sizes(how, whole.shape().sizes));
  // Each tile may fit the memory although all of them do not.
  TESSERA_TRY(detail::check_memory(checked_multiply(form.byte_size(), device_count).value_or(INT64_MAX)));
  std::vector<array> tiles;
  for (int device = 0; device < device_count; ++device) {
    TESSERA_TRY_ASSIGN(array tile, array::zeros(form));
    const tile_box box = tile_bounds(how, whole.shape().sizes, device);
    if (!holds_tile(how, device) || sizes_of(box) != form.sizes) poison(tile);
    if (holds_tile(how, device)) copy_part(tile, {}, whole, box.offset, sizes_of(box));
    tiles.push_back(std::move(tile));
  }
  return tiles;
}

result<joined_tiles> join_tiles(std::span<const array> tiles, const sharding& how, const shape& whole) {
  using namespace detail::distributing;
  const auto device_count = static_cast<int>(tiles.size());
  TESSERA_TRY(check_usable(how, whole, device_count));
  TESSERA_TRY_ASSIGN(array zeros, array::zeros(whole));
  joined_tiles out{std::move(zeros)};
  const shape form = array_shape(whole.type, tile_sizes(how, whole.sizes));
  std::map<std::int64_t, int> first_holder;  // By the position of the tile's first element.
  for (int device = 0; device < device_count; ++device) {
    const array& tile = tiles[static_cast<std::size_t>(device)];
    if (!compatible(tile.shape(), form)) {
      return invalid_input("device ", device, " holds ", tile.shape(), ", but a tile of ", whole, " is ", form);
    }
    const tile_box box = tile_bounds(how, whole.sizes, device);
    const extents sizes = sizes_of(box);
    if (!holds_tile(how, device) || sizes.contains(0)) continue;
    const auto [holder, is_first] =
        first_holder.emplace(detail::offset_of(box.offset, detail::row_major_strides(whole.sizes)), device);
    if (is_first) {
      copy_part(out.whole, box.offset, tile, {}, sizes);
    } else if (!out.conflict) {
      TESSERA_TRY_ASSIGN(const bool agree, agree_within(tiles[static_cast<std::size_t>(holder->second)], tile, sizes));
      if (!agree) out.conflict = {holder->second, device};
    }
  }
  return out;
}

result<std::vector<array>> unstack(const array& stacked) {
  shape form = stacked.shape();
  if (form.rank() == 0) return invalid_input("cannot unstack ", form, ", which has no dimension");
  form.sizes.erase_at(0);
  std::vector<array> parts;
  for (std::size_t index = 0; std::cmp_less(index, stacked.shape()[0]); ++index) {
    const auto size = static_cast<std::size_t>(form.byte_size());
    TESSERA_TRY_ASSIGN(array part, array::from_bytes(form, stacked.bytes().subspan(index * size, size)));
    parts.push_back(std::move(part));
  }
  return parts;
}

result<array> stack(std::span<const array> parts) {
  if (parts.empty()) return invalid_input("there are no arrays to stack");
  shape form = parts[0].shape();
  form.sizes.insert_at(0, std::ssize(parts));
  TESSERA_TRY_ASSIGN(array stacked, array::zeros(form));
  std::byte* next = stacked.bytes().data();
  for (const array& part : parts) {
    if (part.shape() != parts[0].shape()) return invalid_input("cannot stack ", part.shape(), " on ", parts[0].shape());
    next = std::ranges::copy(part.bytes(), next).out;
  }
  return stacked;
}

}  // namespace tessera
