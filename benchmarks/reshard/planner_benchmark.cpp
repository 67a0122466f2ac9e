// How long planning takes, over seeded random pairs of shardings of an array of rank 3.
//
// A round plans every pair once. Each pair keeps its least time, and the counters give the median and the worst pair.
// Meshes with equally many axes get the same pairs, so only the sizes of the digits differ.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <benchmark/benchmark.h>

#include <tessera/reshard.hpp>

namespace tessera::benchmarks {
namespace {

constexpr int rank = 3;
constexpr int element_bytes = 4;
constexpr std::size_t pair_count = 201;

enum class family {
  even,        ///< One mesh, and sizes that both sides divide.
  two_meshes,  ///< The target's mesh has the axes in reverse.
  uneven,      ///< One element more in each dimension.
  shuffled,    ///< Each side lists the devices in a random order of its own.
};

struct reshard_pair {
  extents sizes;
  placement from;
  placement to;
  sharding from_sharding;
  sharding to_sharding;
};

class pair_maker {
 public:
  pair_maker(family kind, std::vector<int> mesh) : kind_(kind), mesh_(std::move(mesh)) {}

  reshard_pair next() {
    const std::vector<int> reversed(mesh_.rbegin(), mesh_.rend());
    const placement from = random_placement(mesh_);
    placement to = from;
    while (to == from) to = random_placement(kind_ == family::two_meshes ? reversed : mesh_);
    extents sizes;
    for (int dim = 0; dim < rank; ++dim) {
      sizes.push_back((8 * std::lcm(from.tile_count(dim), to.tile_count(dim))) + (kind_ == family::uneven ? 1 : 0));
    }
    return {sizes, from, to, spelled(from), spelled(to)};
  }

 private:
  // The standard's distributions and shuffle differ between libraries.
  std::size_t below(std::size_t limit) { return engine_() % limit; }

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (std::size_t count = values.size(); count > 1; --count) std::swap(values[count - 1], values[below(count)]);
  }

  /// Each axis splits one of the dimensions, or replicates.
  placement random_placement(const std::vector<int>& mesh) {
    std::vector<digit> axes;
    axes.reserve(mesh.size());
    for (const int size : mesh) axes.push_back({size, axes.empty() ? 1 : axes.back().span()});
    placement where(axes.back().span());
    shuffle(axes);
    for (const digit axis : axes) {
      if (const auto dim = static_cast<int>(below(rank + 1)); dim < rank) where.split(dim, axis);
    }
    return where;
  }

  sharding spelled(const placement& where) {
    std::vector<int> order(kind_ == family::shuffled ? static_cast<std::size_t>(where.device_count()) : 0);
    std::iota(order.begin(), order.end(), 0);
    shuffle(order);
    return to_sharding(where, rank, order);
  }

  family kind_;
  std::vector<int> mesh_;
  std::mt19937 engine_{1};
};

result<reshard_plan> between_placements(const reshard_pair& pair) {
  return plan_reshard(pair.sizes, element_bytes, pair.from, pair.to);
}

result<reshard_plan> between_shardings(const reshard_pair& pair) {
  return plan_reshard(pair.sizes, element_bytes, pair.from_sharding, pair.to_sharding, pair.from.device_count());
}

template <auto Plan>
void time_pairs(benchmark::State& state, family kind, const std::vector<int>& mesh) {
  using clock = std::chrono::steady_clock;
  pair_maker maker(kind, mesh);
  std::vector<reshard_pair> pairs;
  while (pairs.size() < pair_count) pairs.push_back(maker.next());
  if (!std::ranges::all_of(pairs, [](const reshard_pair& pair) { return static_cast<bool>(Plan(pair)); })) {
    state.SkipWithError("a pair has no plan");
    return;
  }

  std::vector<double> least(pair_count, std::numeric_limits<double>::infinity());
  for ([[maybe_unused]] auto round : state) {
    for (std::size_t index = 0; index < pair_count; ++index) {
      const clock::time_point start = clock::now();
      benchmark::DoNotOptimize(Plan(pairs[index]));
      least[index] = std::min(least[index], std::chrono::duration<double, std::micro>(clock::now() - start).count());
    }
  }
  std::ranges::sort(least);
  state.counters["median_us"] = least[pair_count / 2];
  state.counters["worst_us"] = least.back();
}

template <auto Plan>
void add(std::string_view name, family kind, const std::vector<std::vector<int>>& meshes) {
  for (const std::vector<int>& mesh : meshes) {
    const std::string label(concat(name, '/', joined(mesh, "x")).view());
    benchmark::RegisterBenchmark(label.c_str(), time_pairs<Plan>, kind, mesh)->Unit(benchmark::kMillisecond);
  }
}

[[maybe_unused]] const bool registered = [] {
  const std::vector<std::vector<int>> meshes{{4, 4, 4}, {64, 64, 256}, std::vector(8, 2), std::vector(8, 4)};
  add<between_placements>("even/placements", family::even, meshes);
  add<between_shardings>("even/shardings", family::even, meshes);
  add<between_shardings>("two_meshes/shardings", family::two_meshes, {{3, 4, 5}, {15, 16, 17}});
  add<between_shardings>("uneven/shardings", family::uneven, {{4, 4, 4}, {16, 16, 16}});
  add<between_shardings>("shuffled/shardings", family::shuffled, {{4, 4, 4}, {16, 16, 16}});
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
