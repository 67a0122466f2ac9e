// The devices that work together along dimensions of a sharded array, or along axes of a mesh.
//
//   groups_along_dims({devices=[2,4]<=[8]}, {0})    is    [4,2]<=[2,4]T(1,0), that is {{0,4},{1,5},{2,6},{3,7}}
//
// The groups of an iota are an iota whenever one spells them. `device_count` is needed only for a sharding that does
// not say it, such as {replicated}.
#pragma once

#include <optional>
#include <utility>

#include <tessera/sharding/detail/tile_grid.hpp>
#include <tessera/sharding/partition_spec.hpp>
#include <tessera/sharding/replica_groups.hpp>

namespace tessera {
namespace detail {

constexpr result<tile_grid> grid_of(const sharding& value, std::optional<int> device_count) {
  TESSERA_TRY(check_not_tuple(value));
  if (!spans_devices(value)) return invalid_input("the sharding ", value, " has no grid of devices");
  TESSERA_TRY_ASSIGN(const int count, agreed_device_count(value, device_count));
  return tile_grid(value, count);
}

/// The groups whose members differ only in the digits `members` of their position.
constexpr result<replica_groups> groups_by_position(const tile_assignment& tiles, axis_span members) {
  const int count = device_count(tiles);
  const int size = index_count(members);
  axis_list order = other_axes(members, count);
  for (const digit axis : members) append_axis(order, axis);
  TESSERA_TRY_ASSIGN(tile_assignment rows, reordered(tiles, {count / size, size}, order));
  return replica_groups::from_rows(std::move(rows));
}

}  // namespace detail

/// The groups whose members' tiles differ only along `dims`, in the row-major order of those: the groups of an
/// all-gather along them, or of the all-reduce after a sum over them.
constexpr result<replica_groups> groups_along_dims(const sharding& value, int_span dims,
                                                   std::optional<int> device_count = std::nullopt) {
  TESSERA_TRY_ASSIGN(const detail::tile_grid grid, detail::grid_of(value, device_count));
  TESSERA_TRY(detail::check_dims(dims, detail::fixed_rank(value)));
  axis_list members;
  for (const int dim : dims) append_axis(members, grid.along(dim));
  return detail::groups_by_position(grid.tiles(), members);
}

/// The groups whose members hold copies of one tile, its summands, or the same tile of their own arrays.
constexpr result<replica_groups> groups_along_subgroup(const sharding& value, subgroup_kind kind,
                                                       std::optional<int> device_count = std::nullopt) {
  TESSERA_TRY_ASSIGN(const detail::tile_grid grid, detail::grid_of(value, device_count));
  const digit members = grid.along(kind);
  return detail::groups_by_position(grid.tiles(), axis_span(&members, 1));
}

/// The groups whose members differ only along `axes`. For sub-axes there is replica_groups::along_mesh_axes.
constexpr result<replica_groups> groups_along_axes(const mesh& grid, const axis_names& axes) {
  TESSERA_TRY_ASSIGN(axis_refs members, find_axes(grid, axes));
  return replica_groups::along_mesh_axes(grid, std::move(members));
}

}  // namespace tessera
