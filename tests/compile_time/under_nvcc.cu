// The algebra under nvcc, without --expt-relaxed-constexpr. This file is compiled, not run.

#include <tessera/reshard.hpp>
#include <tessera/sharding.hpp>
#include <tessera/tiles.hpp>

using namespace tessera;

constexpr iota_tiles columns = "[4,2]<=[2,4]T(1,0)"_tiles;
static_assert(device_at(columns, 1) == 4 && position_of(columns, 4) == 1);
static_assert(**transposed(columns, {1, 0}) == "[2,4]<=[8]"_tiles);
static_assert(*reshaped(columns, {8}) == "[8]<=[2,4]T(1,0)"_tiles);
static_assert(concat(columns) == "[4,2]<=[2,4]T(1,0)");
static_assert(!parse_tile_assignment("[4,3]<=[8]"));

constexpr auto listed = "[2,3]0,4,3,2,1,5"_tiles;
static_assert(device_at_index(listed, {1, 0}) == 2);
static_assert(*transposed(tile_assignment("[3,2]<=[3,2]T(1,0)"_tiles), {1, 0}) == listed);

static_assert("{mesh['x'=2,'y'=4], [{'x'}, {}]}"_sharding.without_annotations() ==
              "{devices=[2,1,4]<=[8] last_tile_dim_replicate}"_sharding);
static_assert(tile_bounds("{devices=[4]<=[4]}"_sharding, {10}, 3).offset[0] == 9);
static_assert(parse_replica_groups("[4,2]<=[2,4]T(1,0)")->member(1, 1) == 5);

constexpr placement by_rows = *to_placement("{devices=[4,1]<=[4]}"_sharding, 4);
constexpr placement by_columns = *to_placement("{devices=[1,4]<=[4]}"_sharding, 4);
constexpr reshard_plan plan = *plan_reshard({8, 8}, 4, by_rows, by_columns);
static_assert(plan.steps()[0].kind == reshard_step_kind::all_to_all && plan.bytes_received() == 48);

/// Finds the device that holds the tile after each device's own.
template <class Tiles>
__device__ void find_next(const Tiles& tiles, int* next) {
  const int device = static_cast<int>(threadIdx.x);
  if (!uses_device(tiles, device)) return;
  next[device] = device_at(tiles, (position_of(tiles, device) + 1) % device_count(tiles));
}

__global__ void with_iota(iota_tiles tiles, int* next) {
  if (tile_dims(tiles).size() == 2) find_next(tiles, next);
}

template <class Tiles>
__global__ void with_static_tiles(int* next) {
  find_next(Tiles{}, next);
}

// nvcc takes no value of a class as a kernel's template argument, so the type gets a name of its own.
struct static_columns : static_tiles<columns> {};

void launch(int* next) {
  with_iota<<<1, device_count(columns)>>>(columns, next);
  with_static_tiles<static_columns><<<1, device_count(static_columns{})>>>(next);
}
