// XLA's side: the same operations on the same inputs, under the names of the forms that they stand beside.
#include <memory>

#include <absl/hash/hash.h>
#include <absl/log/check.h>
#include <xla/hlo/ir/hlo_sharding.h>
#include <xla/hlo/ir/tile_assignment.h>
#include <xla/hlo/parser/hlo_parser.h>
#include <xla/shape_util.h>

#include "../suite.hpp"

namespace tessera::benchmarks {
namespace {

using integers = std::vector<std::int64_t>;

/// The label of what XLA has made faster since the release that is timed. Those times yield no ratio.
constexpr const char* superseded = "superseded";

integers widened(const std::vector<int>& numbers) { return {numbers.begin(), numbers.end()}; }

xla::TileAssignment make_list(const integers& dims, const integers& devices) {
  auto array = std::make_shared<xla::Array<std::int64_t>>(dims);
  array->SetValues(devices);
  return xla::TileAssignment(std::move(array));
}

auto widened_indices(const workload& input) {
  std::array<std::array<std::int64_t, 3>, probe_count> indices{};
  for (unsigned probe = 0; probe < probe_count; ++probe)
    std::ranges::copy(input.indices[probe], indices[probe].begin());
  return indices;
}

/// The bare iota, which is the lighter of XLA's two types. It has fewer operations.
void add_iota(const workload& input) {
  const cases suite{"iota", "xla", input};
  const auto make = [&input, dims = widened(input.dims), reshape = widened(input.reshape)] {
    return xla::IotaTileAssignment::Create(dims, reshape, input.permutation);
  };
  const xla::IotaTileAssignment tiles = make();
  CHECK(tiles.ToString() == input.iota_text);
  CHECK(tiles.Transpose(input.new_order).has_value());
  suite.add("create", make);
  suite.add("copy", [tiles] { return tiles; });
  suite.add("lookup", [tiles, at = widened_indices(input)](unsigned probe) { return tiles.value_at(at[probe]); });
  suite.add("reshape", [tiles, dims = widened(input.new_dims)] {
    return xla::IotaTileAssignment::Create(dims, tiles.reshape_dims(), tiles.transpose_perm());
  });
  suite.add("transpose", [tiles, &input] { return tiles.Transpose(input.new_order); });
  suite.add("private_table", [tiles] { return tiles.ToArray(); });
  suite.add("compare", [tiles, twin = make()] { return tiles == twin; });
  suite.add("print", [tiles] { return tiles.ToString(); });
}

/// An iota keeps its table once it has built it. Only shared_table pays for building it in each round.
template <class Make>
void add_assignment(const cases& suite, Make make) {
  const workload& input = suite.input;
  const xla::TileAssignment tiles = make();
  const char* const if_iota = tiles.iota() ? superseded : "";
  const char* const if_list = tiles.iota() ? "" : superseded;
  suite.add("create", make);
  suite.add("copy", [tiles] { return tiles; });
  suite.add("lookup", [tiles, at = widened_indices(input)](unsigned probe) { return tiles(at[probe]); });
  suite.add("reshape", [tiles, dims = widened(input.new_dims)] { return tiles.Reshape(dims); });
  suite.add("transpose", [tiles, &input] { return tiles.Transpose(input.new_order); });
  suite.add("compare", [tiles, twin = make()] { return tiles == twin; });
  suite.add("print", [tiles] { return tiles.ToString(); });
  suite.add("shared_table",
            [tiles] { return tiles.iota() ? xla::TileAssignment(tiles).shared_array() : tiles.shared_array(); });
  suite.add("private_table", [tiles] { return tiles.shared_array_clone(); });

  const xla::TileAssignment warm = make();
  static_cast<void>(warm.array());
  const auto inverse = [value = xla::HloSharding::Tile(warm), &input](unsigned probe) {
    return value.TileIndexForDevice(input.probed_devices[probe]);
  };
  suite.add("inverse", inverse, if_iota);
  suite.add(
      "membership", [warm, &input](unsigned probe) { return warm.UsesDevice(input.probed_devices[probe]); }, if_list);
  suite.add("hash", [warm] { return absl::HashOf(warm); }, if_iota);
  suite.add("iteration", [warm] {
    std::int64_t sum = 0;
    warm.Each([&](absl::Span<const std::int64_t> index, std::int64_t device) { sum += index[2] ^ device; });
    return sum;
  });
  if (!tiles.iota()) return;
  suite.add("compare_to_list",
            [warm, list = make_list(widened(input.dims), widened(input.iota_order))] { return warm == list; });
}

/// XLA takes any list when it makes one, and looks for a repeated device only in Validate.
void add_checked_list(const workload& input) {
  const auto create = [&input, dims = widened(input.dims), devices = widened(input.shuffled),
                       shape = xla::ShapeUtil::MakeShape(xla::F32, widened(input.dims))] {
    xla::HloSharding made = xla::HloSharding::Tile(make_list(dims, devices));
    CHECK_OK(made.Validate(shape, input.devices));
    return made;
  };
  cases{"assignment_list", "xla", input}.add("create_checked", create);
}

void add_sharding(const cases& suite, const std::string& tiles_text) {
  const std::string source = "{devices=" + tiles_text + '}';
  const xla::HloSharding value = xla::ParseSharding(source).value();
  CHECK(value.ToString() == source);
  suite.add("create", [tiles = value.tile_assignment()] { return xla::HloSharding::Tile(tiles); });
  suite.add("copy", [value] { return value; });
  suite.add("compare", [value, twin = xla::ParseSharding(source).value()] { return value == twin; });
  suite.add("hash", [value] { return absl::HashOf(value); }, value.tile_assignment().iota() ? superseded : "");
  suite.add("parse", [source] { return xla::ParseSharding(source); });
  suite.add("print", [value] { return value.ToString(); });
}

[[maybe_unused]] const bool registered = [] {
  for (const workload& input : workloads()) {
    const integers dims = widened(input.dims);
    add_iota(input);
    add_assignment({"assignment_iota", "xla", input}, [dims, reshape = widened(input.reshape), &input] {
      return xla::TileAssignment(dims, reshape, input.permutation);
    });
    add_assignment({"assignment_list", "xla", input},
                   [dims, devices = widened(input.shuffled)] { return make_list(dims, devices); });
    add_checked_list(input);
    add_sharding({"sharding_iota", "xla", input}, input.iota_text);
    add_sharding({"sharding_list", "xla", input}, input.list_text);
  }
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
