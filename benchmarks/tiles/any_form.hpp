// The benchmarks that read alike for every form of tile assignment.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>

#include <tessera/tiles.hpp>

#include "suite.hpp"

namespace tessera::benchmarks {

/// make() is called twice, so that the values compared are equal but share nothing.
template <class Make>
void add_queries(const cases& suite, Make make) {
  const workload& input = suite.input;
  auto tiles = make();
  suite.add("copy", [tiles] { return tiles; });
  suite.add("lookup", [tiles, &input](unsigned probe) { return device_at_index(tiles, input.indices[probe]); });
  suite.add("inverse", [tiles, &input](unsigned probe) { return index_of(tiles, input.probed_devices[probe]); });
  suite.add("membership", [tiles, &input](unsigned probe) { return uses_device(tiles, input.probed_devices[probe]); });
  suite.add("iteration", [tiles] {
    std::int64_t sum = 0;
    for_each_tile(tiles, [&](int_span index, int device) { sum += index[2] ^ device; });
    return sum;
  });
  suite.add("private_table", [tiles] { return device_list(tiles); });
  suite.add("shared_table", [tiles] { return materialize(tiles); });
  suite.add("compare", [tiles, twin = make()] { return tiles == twin; });
  suite.add("hash", [tiles] { return std::hash<decltype(make())>()(tiles); });
  if constexpr (std::same_as<decltype(make()), tile_assignment>) {
    suite.add("print", [tiles] { return concat("devices=", tiles); });  // As xla::TileAssignment prints.
  } else {
    suite.add("print", [tiles] { return concat(tiles); });
  }
}

/// For the forms that take their shape at run time. make() gives a result.
template <class Make>
void add_operations(const cases& suite, Make make) {
  const workload& input = suite.input;
  const auto tiles = *make();
  suite.add("create", make);
  suite.add("reshape", [tiles, &input] { return reshaped(tiles, input.new_dims); });
  suite.add("transpose", [tiles, &input] { return transposed(tiles, input.new_order); });
  add_queries(suite, [make] { return *make(); });
}

/// Compares an iota with the list of its devices.
template <tiling Tiles>
void add_compare_to_list(const cases& suite, const Tiles& tiles) {
  const tile_assignment list = *make_materialized_tiles(suite.input.dims, suite.input.iota_order);
  suite.add("compare_to_list", [tiles, list] { return tiles == list; });
}

}  // namespace tessera::benchmarks
