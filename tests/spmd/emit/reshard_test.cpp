// Plans between shardings of every family, written as programs and run element by element.

#include <algorithm>
#include <numeric>
#include <random>

#include <tessera/exec/cpu.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/reshard/shardings.hpp>
#include <tessera/sharding/parse.hpp>
#include <tessera/spmd/reshard_module.hpp>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::reshard_test {
namespace {

struct reshard_case {
  int devices = 1;
  extents sizes;
  sharding from;
  sharding to;
  reshard_options options;
};

class case_maker {
 public:
  explicit case_maker(std::uint32_t seed) : random_(seed) {}

  reshard_case next() {
    constexpr std::array counts{2, 4, 6, 8, 12, 16, 18, 24, 30};
    reshard_case made{.devices = counts[below(counts.size())]};
    const int rank = 1 + below(3);
    const int manual = below(6) == 0 && made.devices % 2 == 0 && made.devices > 2 ? 2 : 1;
    const dim_list mesh = random_mesh(made.devices / manual);
    const placement from = random_placement(mesh, manual, rank, below(4) == 0);
    const placement to =
        random_placement(below(3) == 0 ? random_mesh(made.devices / manual) : mesh, manual, rank, false);
    const bool is_even = below(2) == 0;
    for (int dim = 0; dim < rank; ++dim) {
      const int common = std::lcm(from.tile_count(dim), to.tile_count(dim));
      made.sizes.push_back(is_even || below(3) == 0 ? common * (1 + below(2))
                                                    : 1 + below(below(3) == 0 ? 3 : common + 12));
    }
    const std::vector<int> order = below(3) == 0 ? shuffled(made.devices, manual) : std::vector<int>();
    made.from = to_sharding(from, rank, order);
    made.to = to_sharding(to, rank, below(4) == 0 ? shuffled(made.devices, manual) : order);
    if (manual == 1 && below(12) == 0) made.from = sharding::maximal(below(made.devices));
    if (manual == 1 && below(12) == 0) made.to = sharding::maximal(below(made.devices));
    made.options.price_per_step = below(2) == 0 ? 0 : 32;
    const int links = below(8);
    if (links < 2 && made.devices % 2 == 0) made.options.axis_prices = {{{2, made.devices / 2}, 50}};
    if (links == 2) made.options.links = {.node_size = 4, .inside = {100}, .between = {1}};
    if (below(8) == 0) made.options.collectives = {below(2) == 0, below(2) == 0, below(2) == 0};
    return made;
  }

 private:
  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  dim_list random_mesh(int devices) {
    dim_list primes;
    for (int prime = 2; devices > 1; ++prime) {
      for (; devices % prime == 0; devices /= prime) primes.insert_at(below(primes.size() + 1), prime);
    }
    return primes;
  }

  placement random_placement(const dim_list& mesh, int manual, int rank, bool unreduced) {
    const auto inside = static_cast<int>(product(mesh));
    small_vector<digit, 4> axes;
    int stride = 1;
    for (const int size : mesh) axes.insert_at(below(axes.size() + 1), {size, std::exchange(stride, stride * size)});
    placement where = placement(inside * manual).add_manual({manual, inside});
    for (const digit axis : axes) {
      if (unreduced && below(2) == 0) {
        where.add_unreduced(axis);
      } else if (below(5) != 0) {
        where.split(below(rank), axis);
      }
    }
    return where;
  }

  /// Each manual group keeps its devices.
  std::vector<int> shuffled(int devices, int manual) {
    std::vector<int> order;
    for (int device = 0; device < devices; ++device)
      order.insert(order.end() - below((device % (devices / manual)) + 1), device);
    return order;
  }

  std::mt19937 random_;
};

/// The device's index in the subgroup of that kind, and that subgroup's size.
std::pair<int, int> subgroup_place(const sharding& how, subgroup_kind kind, int device, int devices) {
  const sharding_kind whole = kind == subgroup_kind::manual ? sharding_kind::manual : sharding_kind::unreduced;
  if (how.kind() == whole) return {device, devices};
  for (int index = 0; index < std::ssize(how.subgroups()); ++index) {
    const int dim = how.tile_counts().size() + index;
    if (how.subgroups()[index] == kind) return {index_of(how.tiles(), device)[dim], tile_dims(how.tiles())[dim]};
  }
  return {0, 1};
}

/// Calls visit(place in the tile, place in the whole array) for each element that the device holds.
template <class Visit>
void for_each_held(const sharding& how, const extents& sizes, int device, Visit visit) {
  const tile_box box = tile_bounds(how, sizes, device);
  const extents tile = tile_sizes(how, sizes);
  for (std::int64_t local = 0; local < product(tile); ++local) {
    std::int64_t global = 0;
    std::int64_t weight = product(tile);
    bool is_held = true;
    for (int dim = 0; dim < sizes.size(); ++dim) {
      weight /= tile[dim];
      const std::int64_t index = box.offset[dim] + (local / weight % tile[dim]);
      is_held = is_held && index < box.limit[dim];
      global = (global * sizes[dim]) + index;
    }
    if (is_held) visit(local, static_cast<int>(global));
  }
}

void run_and_compare(const reshard_case& problem, const hlo::module& program) {
  const int devices = problem.devices;
  const auto group = [&](const sharding& how, int device) {
    return device / (devices / subgroup_place(how, subgroup_kind::manual, device, devices).second);
  };
  cpu::executable run = unwrap(cpu::compile(program, {.threads = 1, .partitions = devices}));
  const int parts = subgroup_place(problem.from, subgroup_kind::unreduced, 0, devices).second;
  for (int device = 0; device < devices; ++device) {
    array tile = unwrap(array::zeros(run.parameter_shapes()[0]));
    std::ranges::fill(tile.elements<int>(), -99999);
    const int weight = 1 + subgroup_place(problem.from, subgroup_kind::unreduced, device, devices).first;
    for_each_held(problem.from, problem.sizes, device, [&](std::int64_t local, int global) {
      tile.elements<int>()[local] = weight * (1 + (2 * global) + group(problem.from, device));
    });
    unwrap(run.set_argument(device, 0, tile));
  }
  unwrap(run.run());
  for (int device = 0; device < devices; ++device) {
    const array tile = unwrap(run.fetch_result(device, 0));
    int wrong = 0;
    for_each_held(problem.to, problem.sizes, device, [&](std::int64_t local, int global) {
      wrong += tile.elements<int>()[local] != parts * (parts + 1) / 2 * (1 + (2 * global) + group(problem.to, device));
    });
    REQUIRE(wrong == 0);
  }
}

text steps_of(const extents& sizes, std::string_view from, std::string_view to, int devices) {
  return concat(unwrap(plan_reshard(sizes, 4, unwrap(parse_sharding(from)), unwrap(parse_sharding(to)), devices)));
}

}  // namespace

TEST_CASE("every reshard leaves each device with its target tile") {
  case_maker cases(1);
  for (std::uint32_t round = from_environment("TESSERA_RANDOM_RESHARDS", 400); round > 0; --round) {
    const reshard_case problem = cases.next();
    INFO(concat('[', joined(problem.sizes), "] ", problem.from, ' ', problem.to, " on ", problem.devices));
    const reshard_plan plan =
        unwrap(plan_reshard(problem.sizes, 4, problem.from, problem.to, problem.devices, problem.options));
    CAPTURE(plan);
    const hlo::module program = unwrap(reshard_module(array_shape(element_type::s32, problem.sizes), problem.from,
                                                      problem.to, problem.devices, problem.options));
    unwrap(hlo::verify(program));
    const auto entry = program.instructions(program.entry());
    const auto count_of = [&](auto is_wanted) {
      return std::ranges::count_if(entry, is_wanted, [&](auto id) { return program.opcode_of(id); });
    };
    CHECK(count_of(is_collective) <= plan.collective_count());
    const available_collectives allowed = problem.options.collectives;
    CHECK(count_of([&](opcode code) {
            return (code == opcode::all_to_all && !allowed.all_to_all) ||
                   (code == opcode::reduce_scatter && !allowed.reduce_scatter) ||
                   (code == opcode::collective_permute && !allowed.collective_permute);
          }) == 0);
    run_and_compare(problem, program);
  }
}

TEST_CASE("shardings of one shuffled mesh need no permute") {
  CHECK(steps_of({8, 8}, "{devices=[2,2]3,0,1,2}", "{devices=[1,2,2]1,3,0,2 last_tile_dim_replicate}", 4) ==
        "all-gather along (2:2) of the listed devices, joining dim 0 by 2: 64 bytes");
}

TEST_CASE("uneven tiles send only what they lack") {
  CHECK(steps_of({1002}, "{devices=[4]<=[4]}", "{replicated}", 4) ==
        "all-gather along (4:1), joining dim 0 by 4: 3012 bytes\nresize, giving [1002]: 0 bytes");
  CHECK(steps_of({1002}, "{devices=[2,2]<=[4] last_tile_dim_replicate}", "{devices=[4]<=[4]}", 4) ==
        "resize, giving [502]: 0 bytes\nslice along (2:1), splitting dim 0 by 2: 0 bytes\n"
        "send-overlaps from (4:1) to (4:1), giving [251]: 4 bytes");
}

TEST_CASE("far more tiles than elements do not make buffers of padding") {
  const auto growth = [](const extents& sizes, std::string_view from, std::string_view to) {
    const reshard_plan plan =
        unwrap(plan_reshard(sizes, 1, unwrap(parse_sharding(from)), unwrap(parse_sharding(to)), 64));
    return static_cast<double>(plan.peak_bytes()) /
           static_cast<double>(std::max(product(plan.source_tile_sizes()), product(plan.target_tile_sizes())));
  };
  CHECK(growth({8, 8, 1000}, "{devices=[64,1,1]<=[64]}", "{devices=[1,64,1]<=[64]}") == 1);
  CHECK(growth({1, 1, 1000}, "{devices=[64,1,1]<=[64]}", "{devices=[1,64,1]<=[64]}") == 1);
  CHECK(growth({3, 1000}, "{devices=[64,1]<=[64]}", "{replicated}") <= 1.5);
  CHECK(growth({3, 1000}, "{replicated}", "{devices=[64,1]<=[64]}") <= 1.5);
}

TEST_CASE("a sum crosses a slow axis only in parts") {
  CHECK(
      concat(unwrap(plan_reshard({64}, 4, sharding::unreduced(), sharding(), 16, {.axis_prices = {{{2, 8}, 100}}}))) ==
      "reduce-scatter along (8:1), splitting dim 0 by 8: 224 bytes\nall-reduce along (2:8): 32 bytes\n"
      "all-gather along (8:1), joining dim 0 by 8: 224 bytes");
}

TEST_CASE("partial results cannot change their order of devices without a permute") {
  const sharding from = unwrap(parse_sharding("{devices=[2,2]<=[4] last_tile_dims={unreduced}}"));
  const sharding to = unwrap(parse_sharding("{devices=[2,2]0,2,3,1 last_tile_dims={unreduced}}"));
  CHECK(fails_with(plan_reshard({8}, 4, from, to, 4, {.collectives = {.collective_permute = false}}), "partial results",
                   error_kind::unsupported));
}

TEST_CASE("one device sends straight to another") {
  CHECK(steps_of({5}, "{maximal device=1}", "{maximal device=3}", 4) ==
        "collective-permute from device 1 to device 3: 20 bytes");
}

TEST_CASE("a negative zero on one device arrives as it left") {
  const hlo::module program =
      unwrap(reshard_module(array_shape(element_type::f32), sharding::maximal(1), sharding(), 2));
  cpu::executable run = unwrap(cpu::compile(program, {.partitions = 2}));
  array zero = unwrap(array::zeros(array_shape(element_type::f32)));
  zero.elements<float>()[0] = -0.0F;
  for (const int device : {0, 1}) unwrap(run.set_argument(device, 0, zero));
  unwrap(run.run());
  CHECK(unwrap(run.fetch_result(0, 0)).elements<std::uint32_t>()[0] == 0x80000000U);
}

TEST_CASE("shardings that do not fit say which") {
  const auto attempt = [](std::string_view from, std::string_view to) {
    return plan_reshard({8}, 4, unwrap(parse_sharding(from)), unwrap(parse_sharding(to)), 4);
  };
  CHECK(fails_with(attempt("{devices=[4]<=[4]}", "{devices=[8]<=[8]}"),
                   "source sharding names 4 devices but the target 8"));
  CHECK(fails_with(attempt("{replicated}", "{devices=[2,2]<=[4]}"),
                   "in the target, the sharding is for an array of rank 2"));
  CHECK(fails_with(attempt("{maximal device=4}", "{replicated}"), "in the source, the sharding names device 4"));
  CHECK(fails_with(
      attempt("{devices=[2,2]<=[4] last_tile_dims={manual}}", "{devices=[2,2]<=[2,2]T(1,0) last_tile_dims={manual}}"),
      "different devices"));
}

}  // namespace tessera::testing::reshard_test
