// Between a sharding, which is what programs say, and a placement, which is what tessera computes with.
//
//   {devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}    is    8 devices, dim 0 (4:1)
//
// Both directions take time by the number of digits, not of devices.
#pragma once

#include <optional>
#include <utility>

#include <tessera/sharding/placement.hpp>
#include <tessera/sharding/sharding.hpp>

namespace tessera {
namespace detail {

/// Adds the digits of a tiled sharding to `where`. False if its order has none, or its dimensions cut them unevenly.
constexpr bool place_tiles(placement& where, const sharding& value) noexcept {
  // A sharding keeps each set of copies sorted, so a list that digits can spell in any order is an iota as it is.
  const std::optional<axis_span> digits = iota_digits(value.tiles());
  if (!digits || index_count(*digits) != where.device_count()) return false;
  const digit_cutter cutter(*digits);
  const int_span dims = tile_dims(value.tiles());
  const int rank = value.tile_counts().size();
  for (int dim = 0, stride = where.device_count(); dim < dims.size(); ++dim) {
    if (dims[dim] == 1) continue;
    stride /= dims[dim];
    const auto take = [&](digit axis) {
      if (dim < rank) {
        where.split(dim, axis);
      } else if (value.subgroups()[dim - rank] == subgroup_kind::manual) {
        where.add_manual(axis);
      } else if (value.subgroups()[dim - rank] == subgroup_kind::unreduced) {
        where.add_unreduced(axis);
      }
    };
    if (!cutter.cut({dims[dim], stride}, take)) return false;
  }
  return true;
}

}  // namespace detail

/// The same data on the same devices, as digits. There is none for a maximal or unknown sharding, a tuple, tiles for
/// another number of devices, or an order of devices that digits cannot spell.
/// Requires: device_count > 0.
[[nodiscard]] constexpr std::optional<placement> to_placement(const sharding& value, int device_count) noexcept {
  TESSERA_EXPECTS(device_count > 0);
  std::optional<placement> where(std::in_place, device_count);
  // Not reset(), after which clang cannot copy libstdc++ 12's optional at compile time.
  switch (value.plain_kind()) {
    case sharding_kind::replicated: break;
    case sharding_kind::manual: where->add_manual({device_count, 1}); break;
    case sharding_kind::unreduced: where->add_unreduced({device_count, 1}); break;
    case sharding_kind::tiled:
      if (!detail::place_tiles(*where, value)) where = std::optional<placement>();
      break;
    default: where = std::optional<placement>();
  }
  return where;
}

/// An iota sharding, unless all devices are replicated, manual or unreduced.
/// Requires: rank >= where.min_rank().
/// Law: to_placement(to_sharding(p, rank), p.device_count()) == p.
[[nodiscard]] constexpr sharding to_sharding(const placement& where, int rank) {
  TESSERA_EXPECTS(rank >= where.min_rank());
  if (where.is_replicated()) return sharding::replicated();
  if (index_count(where.manual_axes()) == where.device_count()) return sharding::manual();
  if (index_count(where.unreduced_axes()) == where.device_count()) return sharding::unreduced();

  detail::distribution tiled{.kind = sharding_kind::tiled};
  detail::int_list dims;
  small_vector<digit, 12> digits;
  const auto add_dim = [&](axis_span axes) {
    dims.push_back(index_count(axes));
    digits.append(axes);
  };
  const auto add_subgroup = [&](subgroup_kind kind, axis_span axes) {
    if (axes.empty()) return;
    add_dim(axes);
    tiled.subgroups.push_back(kind);
  };
  for (int dim = 0; dim < rank; ++dim) add_dim(where.axes(dim));
  add_subgroup(subgroup_kind::manual, where.manual_axes());
  add_subgroup(subgroup_kind::unreduced, where.unreduced_axes());
  add_subgroup(subgroup_kind::replicated, where.replicated_axes());
  tiled.tiles = tile_assignment::from_digits(dims, digits);
  return sharding(std::move(tiled));
}

}  // namespace tessera
