// The cost model against figures worked out by hand, and its digits against lists of devices.

#include <tuple>
#include <vector>

#include <tessera/cost.hpp>
#include <tessera/reshard/planner.hpp>

#include "testing.hpp"

namespace tessera::testing::prices_test {

using cost::pattern;

constexpr cost::interconnect nodes_of_8{8, {100, 1e-3}, {10, 1e-2}};

double seconds(pattern kind, std::int64_t buffer, const axis_list& axes, const cost::interconnect& links) {
  const auto bytes = static_cast<double>(cost::bytes_received(kind, buffer, index_count(axes)));
  return seconds_of({.kind = kind, .bytes = bytes, .axes = axes}, links);
}

TEST_CASE("a collective takes as long as the links that its groups cross") {
  using doctest::Approx;
  CHECK(seconds(pattern::all_gather, 100, {{8, 1}}, nodes_of_8) == Approx(7 + 7e-3));
  CHECK(seconds(pattern::all_gather, 100, {{4, 8}}, nodes_of_8) == Approx(30 + 3e-2));
  // 2,400 bytes cross the network, on the cards of 8 devices.
  CHECK(seconds(pattern::all_gather, 100, {{32, 1}}, nodes_of_8) == Approx(30 + 7e-3 + 3e-2));
  CHECK(seconds(pattern::all_reduce, 800, {{8, 1}}, nodes_of_8) == Approx(14 + 14e-3));
  CHECK(seconds(pattern::all_to_all, 1600, {{16, 1}}, nodes_of_8) == Approx(80 + 1e-3 + 1e-2));
  CHECK(seconds(pattern::permute, 100, {{4, 2}}, nodes_of_8) == Approx(1 + 1e-3));
  CHECK(seconds(pattern::permute, 100, {{8, 2}}, nodes_of_8) == Approx(10 + 1e-2));
}

TEST_CASE("on a torus a ring goes both ways round, and along each dimension at once") {
  const cost::interconnect torus{16, {100, 0}, {1, 0}, {4, 4}};
  CHECK(seconds(pattern::all_gather, 100, {{4, 1}}, torus) == 300.0 / 200);
  CHECK(seconds(pattern::all_gather, 100, {{16, 1}}, torus) == 1500.0 / 400);
  CHECK(seconds(pattern::all_gather, 100, {{2, 1}}, torus) == 100.0 / 100);
  // Two groups share each link.
  CHECK(seconds(pattern::all_gather, 100, {{2, 2}}, torus) == 100.0 / 50);
  CHECK(seconds(pattern::all_to_all, 400, {{4, 4}}, torus) == 200.0 / 100);
}

TEST_CASE("a job on a pod gets a slice, which wraps around only where it is long enough") {
  const auto slice = [](const char* name, int devices) { return cost::built_in_machine(name)->links.for_job(devices); };
  CHECK(concat(joined(slice("v5p", 64).torus)) == "4,4,4");
  CHECK(concat(joined(slice("v6e", 128).torus)) == "8,16");
  CHECK(slice("v6e", 1024).node_size == 256);
  const digit all{128, 1};
  const cost::footprint group = cost::footprint_of(slice("v6e", 128), {&all, 1});
  CHECK((!group.lines[0].wraps && group.lines[1].wraps));
}

TEST_CASE("digits give the footprint that their devices have") {
  for (const cost::interconnect& links : {nodes_of_8, cost::interconnect{32, {}, {}, {4, 8}}, cost::interconnect{1}}) {
    for (int set = 1; set < 128; ++set) {
      axis_list axes;
      for (int bit = 6; bit >= 0; --bit) {
        if ((set >> bit) % 2 == 1) append_axis(axes, {2, 1 << bit});
      }
      std::vector<int> devices(static_cast<std::size_t>(index_count(axes)));
      for (int member = 0; int& device : devices) device = device_with_index(axes, member++);
      const cost::footprint by_digits = cost::footprint_of(links, axes);
      const cost::footprint listed = cost::footprint_of_devices(links, devices);
      CAPTURE(set);
      CHECK(std::tuple(by_digits.members, by_digits.nodes, by_digits.inside) ==
            std::tuple(listed.members, listed.nodes, listed.inside));
      for (int dim = 0; dim < links.torus.size(); ++dim) {
        CHECK(by_digits.lines[dim].members == listed.lines[dim].members);
        CHECK(by_digits.lines[dim].spacing == listed.lines[dim].spacing);
      }
    }
  }
}

TEST_CASE("gathers and all-to-alls send over a slow axis only what must cross it") {
  const reshard_options two_hosts{.price_per_step = 0, .axis_prices = {{{2, 8}, 10}}};
  const placement rows = placement(16).split(0, digit{16, 1});
  CHECK(unwrap(plan_reshard({16, 16}, 1, rows, placement(16), two_hosts)).cost() == (10 * 16) + (7 * 32));
  CHECK(unwrap(plan_reshard({16, 16}, 1, rows, placement(16).split(1, digit{16, 1}), two_hosts)).cost() ==
        (10 * 8) + 14);
  // The devices of a host all want the other's half, and each fetches an eighth of it.
  const placement halves = placement(16).split(0, digit{2, 8});
  CHECK(unwrap(plan_reshard({16, 16}, 1, halves, placement(16), two_hosts)).cost() == (10 * 16) + (7 * 32));
}

TEST_CASE("a machine that makes no sense is refused") {
  cost::machine cluster = *cost::built_in_machine("h100");
  CHECK(cluster.seconds_at_peak({.flops = 990e12, .type = "bf16", .bytes = 1}) == 1);
  CHECK(cluster.products_of("s32").type == "f32");
  unwrap(check_valid(cluster));
  cluster.links.torus = {4, 4};
  CHECK(fails_with(check_valid(cluster), "does not have the node's 8 devices"));
  cluster.links.between.bandwidth = 0;
  CHECK(fails_with(check_valid(cluster), "network_bandwidth"));
}

}  // namespace tessera::testing::prices_test
