#include <algorithm>
#include <utility>

#include <tessera/spmd/detail/halo/halo.hpp>
#include <tessera/spmd/detail/ops/local_slices.hpp>

namespace tessera::detail {

local_slices::local_slices(partitioner& context, const node& at, const strategy& chosen, extents sizes)
    : writer_(context.writer),
      placements_(context.flat.placements),
      where_(chosen.places[0]),
      whole_(context.flat.type_of(context.flat.operands(at)[0]).sizes),
      tile_(tile_sizes(placements_[where_], whole_)),
      slice_(std::move(sizes)),
      type_(element_type::s32) {
  const factor_map& rule = context.flat.rule_of(at);
  for (const auto [dim, factor] : rule.entries(0)) {
    if (rule.kind(factor) != factor_kind::parallel && placements_[where_].tile_count(dim) > 1)
      split_dims_.push_back(dim);
  }
  constexpr std::int64_t safe_in_s32 = std::int64_t{1} << 29;
  if (std::ranges::any_of(whole_, [&](std::int64_t size) { return size > safe_in_s32 - writer_.device_count(); })) {
    type_ = element_type::s64;
  }
}

extents local_slices::overhang_of(const extents& sizes) const {
  extents margins(sizes.size(), 0);
  for (const int dim : split_dims_) margins[dim] = std::max<std::int64_t>(sizes[dim] - 1, 0);
  return margins;
}

term local_slices::clamped(term indices, std::int64_t low, std::int64_t high) {
  // The bounds apply in a type that holds both them and every index.
  const element_type given = indices.type();
  element_type wide = given == element_type::u64 ? given : element_type::s64;
  if (given == element_type::s32 || bit_width(given) < 32) wide = type_;
  indices = min(convert(indices, wide), writer_.integer(wide, high));
  if (is_signed_integer(given)) indices = max(indices, low);
  return convert(indices, type_);
}

term local_slices::local(term indices, int dim) {
  return split_dims_.contains(dim) ? indices - own_index(writer_, placements_.axes(where_, dim), tile_[dim], type_)
                                   : indices;
}

term local_slices::counted_from(term starts, const extents& sizes, int dim) {
  return sizes[dim] == 1 ? starts : writer_.iota(type_, sizes, dim) + starts;
}

term in_range(term indices, std::int64_t limit, std::optional<term> also) {
  const term from_zero = indices >= 0;
  const term inside = from_zero & (indices < limit);
  return also ? *also & inside : inside;
}

term with_margins(term array, const extents& margins) {
  if (std::ranges::count(margins, 0) == margins.size()) return array;
  std::vector<padding_dim> padding;
  for (const std::int64_t margin : margins) padding.push_back({margin, margin});
  return pad(array, real_like(array, 0), std::move(padding));
}

term without_margins(term array, const extents& margins) {
  std::vector<slice_dim> box(static_cast<std::size_t>(array.rank()));
  for (int dim = 0; dim < array.rank(); ++dim) box[dim] = {margins[dim], array.sizes()[dim] - margins[dim]};
  return slice(array, std::move(box));
}

}  // namespace tessera::detail
