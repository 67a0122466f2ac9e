// What the operations on shardings share: checks of their arguments, and one view of all kinds that span devices.
#pragma once

#include <optional>

#include <tessera/sharding/sharding.hpp>

namespace tessera::detail {

/// The rank of the arrays that `value` fits, unless it fits any.
[[nodiscard]] constexpr std::optional<int> fixed_rank(const sharding& value) noexcept {
  if (const named_sharding* const names = value.names()) {
    if (names->dims.empty()) return std::nullopt;
    return static_cast<int>(names->dims.size());
  }
  if (value.plain_kind() != sharding_kind::tiled) return std::nullopt;
  return value.tile_counts().size();
}

constexpr result<void> check_not_tuple(const sharding& value) {
  if (!value.is_tuple()) return {};
  return invalid_input("the sharding is a tuple, not that of one array").with_note("take each of its elements()");
}

constexpr result<void> check_rank(const sharding& value, int rank) {
  TESSERA_TRY(check_not_tuple(value));
  const int own = fixed_rank(value).value_or(rank);
  if (own == rank) return {};
  return invalid_input("the sharding is for an array of rank ", own, ", but the array has rank ", rank);
}

/// Checks that `dims` are distinct dimensions of an array of `rank`, or of any rank.
constexpr result<void> check_dims(int_span dims, std::optional<int> rank) {
  for (int slot = 0; slot < dims.size(); ++slot) {
    const int dim = dims[slot];
    if (dim < 0) return invalid_input("the dimension ", dim, " is negative");
    if (rank && dim >= *rank) return invalid_input("an array of rank ", *rank, " has no dimension ", dim);
    for (const int earlier : dims.first(slot)) {
      if (earlier == dim) return invalid_input("the dimension ", dim, " is named twice");
    }
  }
  return {};
}

constexpr result<void> check_array_sizes(const extents& sizes) {
  for (const std::int64_t size : sizes) {
    if (size < 0) return invalid_input("the sizes [", joined(sizes), "] cannot be negative");
  }
  return {};
}

/// The number of devices, from the sharding or else from the caller.
constexpr result<int> agreed_device_count(const sharding& value, std::optional<int> given) {
  const std::optional<int> own = value.device_count();
  if (given && *given <= 0) return invalid_input("the device count ", *given, " must be positive");
  if (own && given && *own != *given) return invalid_input("the sharding names ", *own, " devices, not ", *given);
  if (own || given) return own ? *own : *given;
  return invalid_input(value, " does not say how many devices there are").with_note("pass the device count");
}

/// The sharding of `tiles`, which were worked out from `source`: an iota if `source` is one and that can be.
constexpr result<sharding> tiled_like(const tile_assignment& source, const tile_assignment& tiles,
                                      std::span<const subgroup_kind> subgroups) {
  TESSERA_TRY_ASSIGN(distribution where, normalize(tiles, subgroups));
  if (where.tiles.is_materialized()) where.tiles = in_form_of(source, materialize(where.tiles));
  const int count = device_count(tiles);
  if (where.kind != sharding_kind::tiled && tiles.is_materialized() &&
      !for_each_device(tiles, [&](int /*position*/, int device) { return device < count; })) {
    return unsupported("no sharding says ", where.kind, " of only some devices")
        .with_note("number the devices from 0 to ", count - 1);
  }
  return sharding(std::move(where));
}

/// A sharding as a grid whose last dimensions are manual, unreduced and replicated, each perhaps of size 1.
class tile_grid {
 public:
  /// Requires: `value` is replicated, manual, unreduced or tiled, on `count` devices.
  constexpr tile_grid(const sharding& value, int count) : counts_(value.tile_counts()) {
    const digit all{count, 1};
    if (value.plain_kind() == sharding_kind::tiled) {
      tiles_ = value.tiles();
    } else {
      tiles_ = tile_assignment::from_digits({count}, axis_span(&all, 1));
    }
    for (const subgroup_kind kind : {subgroup_kind::manual, subgroup_kind::unreduced, subgroup_kind::replicated}) {
      if (value.plain_kind() == kind_of_whole(kind)) subgroup_sizes_[static_cast<int>(kind)] = count;
    }
    int dim = counts_.size();
    for (const subgroup_kind kind : value.subgroups())
      subgroup_sizes_[static_cast<int>(kind)] = tile_dims(tiles_)[dim++];
  }

  [[nodiscard]] constexpr const tile_assignment& tiles() const noexcept { return tiles_; }

  /// The digit of the position that is the index along a dimension of the array. It has size 1 beyond the rank.
  [[nodiscard]] constexpr digit along(int dim) const noexcept {
    if (dim >= counts_.size()) return {1, 1};
    int stride = along(subgroup_kind::manual).span();
    for (int minor = dim + 1; minor < counts_.size(); ++minor) stride *= counts_[minor];
    return {counts_[dim], stride};
  }

  [[nodiscard]] constexpr digit along(subgroup_kind kind) const noexcept {
    int stride = 1;
    for (int minor = static_cast<int>(kind) + 1; minor < subgroup_sizes_.size(); ++minor)
      stride *= subgroup_sizes_[minor];
    return {subgroup_sizes_[static_cast<int>(kind)], stride};
  }

 private:
  tile_assignment tiles_;
  int_list counts_;
  inline_vector<int, 3> subgroup_sizes_ = {1, 1, 1};
};

/// Whether tile_grid takes it.
[[nodiscard]] constexpr bool spans_devices(const sharding& value) noexcept {
  return value.plain_kind() != sharding_kind::maximal && value.plain_kind() != sharding_kind::unknown &&
         !value.is_tuple();
}

}  // namespace tessera::detail
