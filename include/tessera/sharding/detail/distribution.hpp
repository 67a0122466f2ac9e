// Where a sharding puts an array, without names or notes, in the normal form that XLA prints.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <tessera/sharding/kinds.hpp>
#include <tessera/support/inline_vector.hpp>
#include <tessera/tiles/tile_assignment.hpp>

namespace tessera::detail {

struct distribution {
  sharding_kind kind = sharding_kind::replicated;  // Never named.
  int device = 0;                                  // If maximal.
  inline_vector<subgroup_kind, 3> subgroups;       // If tiled. In the enum's order, and none of size 1.
  tile_assignment tiles;                           // If tiled.

  friend constexpr bool operator==(const distribution&, const distribution&) = default;

  [[nodiscard]] constexpr std::uint64_t hash() const noexcept {
    const std::uint64_t seed = hash_mix(static_cast<std::uint64_t>(kind), static_cast<std::uint64_t>(device));
    return kind == sharding_kind::tiled ? hash_integers(hash_mix(seed, hash_value(tiles)), subgroups) : seed;
  }

  friend constexpr void append_to(text& out, const distribution& value) {
    if (value.kind != sharding_kind::tiled) {
      out << value.kind;
      if (value.kind == sharding_kind::maximal) out << " device=" << value.device;
      return;
    }
    out << "devices=" << value.tiles;
    if (value.subgroups.empty()) return;
    if (value.subgroups.front() == subgroup_kind::replicated) {
      out << " last_tile_dim_replicate";
    } else {
      out << " last_tile_dims={" << joined(value.subgroups, ", ") << '}';
    }
  }
};

/// The kind of a sharding whose devices all form one subgroup.
[[nodiscard]] constexpr sharding_kind kind_of_whole(subgroup_kind kind) noexcept {
  if (kind == subgroup_kind::manual) return sharding_kind::manual;
  return kind == subgroup_kind::unreduced ? sharding_kind::unreduced : sharding_kind::replicated;
}

/// Sorts the devices along the last dimension. They hold copies, so their order means nothing.
constexpr result<tile_assignment> with_sorted_copies(const tile_assignment& tiles) {
  const int_span dims = tile_dims(tiles);
  const int count = device_count(tiles);
  const int copies = dims[dims.size() - 1];
  if (!tiles.is_materialized()) {
    const digit_cutter cutter(*iota_digits(tiles));
    digit_list digits;
    const auto take = [&](digit piece) { digits.push_back(piece); };
    if (cutter.cut({count / copies, copies}, take)) {
      const int first = digits.size();
      cutter.cut({copies, 1}, take);
      detail::sort(digits.data() + first, digits.size() - first, [](digit a, digit b) { return a.stride > b.stride; });
      return tile_assignment::from_digits(dims, digits);
    }
  }
  TESSERA_TRY(check_implied_table(tiles));
  std::vector<int> devices = device_list(tiles);
  for (int first = 0; first < count; first += copies) {
    detail::sort(devices.data() + first, copies, [](int a, int b) { return a < b; });
  }
  return in_form_of(tiles, *make_materialized_tiles(dims, devices));
}

/// Drops subgroups of size 1, merges those of one kind and puts the kinds in order.
constexpr result<distribution> normalize(const tile_assignment& tiles, std::span<const subgroup_kind> subgroups) {
  const int_span dims = tile_dims(tiles);
  const int rank = dims.size() - static_cast<int>(subgroups.size());
  if (rank < 0) {
    return invalid_input("there are ", subgroups.size(), " subgroups but only ", dims.size(), " tile dimensions")
        .with_note("each subgroup takes one of the last dimensions");
  }
  if (dims.empty() && !tiles.is_materialized()) return distribution{};
  if (subgroups.empty()) return distribution{.kind = sharding_kind::tiled, .tiles = tiles};

  const bool is_split = count_or_zero(dims.first(rank)) > 1;
  bool one_kind = true;
  for (const subgroup_kind kind : subgroups) one_kind = one_kind && kind == subgroups.front();
  if (!is_split && one_kind) return distribution{.kind = kind_of_whole(subgroups.front())};

  distribution normal{.kind = sharding_kind::tiled};
  int_list merged_dims(dims.first(rank));
  int_list permutation;
  for (int dim = 0; dim < rank; ++dim) permutation.push_back(dim);
  for (const subgroup_kind kind : {subgroup_kind::manual, subgroup_kind::unreduced, subgroup_kind::replicated}) {
    int size = 1;
    for (int dim = rank; dim < dims.size(); ++dim) {
      if (subgroups[dim - rank] != kind) continue;
      permutation.push_back(dim);
      size *= dims[dim];
    }
    if (size == 1) continue;
    merged_dims.push_back(size);
    normal.subgroups.push_back(kind);
  }
  // XLA keeps the tiles of a lone unreduced subgroup here, which means the same as {unreduced}.
  if (!is_split && normal.subgroups.size() == 1 && normal.subgroups.front() != subgroup_kind::unreduced) {
    return distribution{.kind = kind_of_whole(normal.subgroups.front())};
  }
  if (merged_dims.empty()) return distribution{};
  const transposition moved(dims, permutation);
  TESSERA_TRY_ASSIGN(normal.tiles, reordered(tiles, merged_dims, moved.order));
  if (normal.subgroups.contains(subgroup_kind::replicated)) {
    TESSERA_TRY_ASSIGN(normal.tiles, with_sorted_copies(normal.tiles));
  }
  return normal;
}

}  // namespace tessera::detail
