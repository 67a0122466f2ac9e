// The code of docs/reference/reshard-plans.md.
#include <array>

#include <tessera/reshard.hpp>
#include <tessera/sharding.hpp>

#include "testing.hpp"

namespace tessera::testing::manual_test {
namespace {

TEST_CASE("the manual's worked plan slices and then exchanges") {
  const sharding halves = "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"_sharding;
  const sharding strips = "{devices=[1,4]<=[2,2]T(1,0)}"_sharding;
  const result<reshard_plan> plan = plan_reshard({8, 8}, sizeof(float), halves, strips, 4);
  REQUIRE(plan);
  CHECK(plan->bytes_received() == 32);
  CHECK(plan->peak_bytes() == 128);
  REQUIRE(plan->steps().size() == 2);
  CHECK(concat(plan->steps()[0]) == "slice along (2:1), splitting dim 1 by 2: 0 bytes");
  CHECK(concat(plan->steps()[1]) == "all-to-all along (2:2), splitting dim 1 by 2, joining dim 0 by 2: 32 bytes");
}

constexpr placement rows = placement(4).split(0, digit{4, 1});
constexpr placement columns = placement(4).split(1, digit{4, 1});
constexpr reshard_plan turn = *plan_reshard({8, 8}, sizeof(float), rows, columns);
static_assert(turn.steps()[0].kind == reshard_step_kind::all_to_all);
using scratch = std::array<float, turn.peak_bytes() / sizeof(float)>;
static_assert(sizeof(scratch) == 64);

struct membership {
  int color;  // The same for all devices of a group.
  int key;    // The device's rank in it.
};

membership group_of(const reshard_step& step, int device) {
  const int member = index_along(step.axes, device);
  return {.color = device - device_with_index(step.axes, member), .key = member};
}

int successor_of(const reshard_step& step, int device) {
  return device_with_index(step.receivers, index_along(step.senders, device));
}

TEST_CASE("the manual's groups are those of its picture") {
  const placement halves = placement(4).split(0, digit{2, 2});
  const placement strips = placement(4).split(1, digit{2, 1}).split(1, digit{2, 2});
  const reshard_plan plan = unwrap(plan_reshard({8, 8}, sizeof(float), halves, strips));
  for (int device = 0; device < 4; ++device) {
    const auto [color, key] = group_of(plan.steps()[1], device);
    CHECK(color == device % 2);
    CHECK(key == device / 2);
  }
}

TEST_CASE("the manual's successor is the device that needs the tile") {
  const sharding from = "{devices=[8]<=[8]}"_sharding;
  const sharding to = "{devices=[8]<=[2,4]T(1,0)}"_sharding;
  const reshard_plan plan = unwrap(plan_reshard({8}, sizeof(float), from, to, 8));
  REQUIRE(plan.steps().size() == 1);
  for (int device = 0; device < 8; ++device) {
    CHECK(tile_bounds(to, {8}, successor_of(plan.steps()[0], device)) == tile_bounds(from, {8}, device));
  }
}

TEST_CASE("the manual's prices are charged") {
  const sharding from = "{devices=[16,1]<=[16]}"_sharding;
  const sharding to = "{devices=[1,16]<=[16]}"_sharding;
  const reshard_options two_hosts{.price_per_step = 1000, .axis_prices = {{.axis = {2, 8}, .price_per_byte = 10}}};
  const reshard_plan plan = *plan_reshard({64, 64}, sizeof(float), from, to, 16, two_hosts);
  CHECK(plan.bytes_received() == 512 + 896);  // Between the hosts, and then within each.
  CHECK(plan.cost() == (2 * 1000) + (10 * 512) + 896);
}

}  // namespace
}  // namespace tessera::testing::manual_test
