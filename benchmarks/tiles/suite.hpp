// The inputs and the timing loop that tessera's and XLA's tile benchmarks share.
//
//   cases{"assignment_iota", "tessera", input}.add("copy", [tiles] { return tiles; });
//
// is the benchmark copy/assignment_iota/4096/tessera. It reports the time and the allocations of one call.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <benchmark/benchmark.h>

namespace tessera::benchmarks {

/// Lookups cycle through this many random tiles, so that none can be hoisted or folded.
inline constexpr unsigned probe_count = 256;

/// One size of problem. All sizes have three dimensions and three digits.
struct workload {
  int devices = 0;
  std::vector<int> dims;  // The iota is [dims]<=[reshape]T(permutation).
  std::vector<int> reshape;
  std::vector<int> permutation;
  std::vector<int> new_dims;    // To reshape to.
  std::vector<int> new_order;   // To transpose by.
  std::vector<int> iota_order;  // The devices of the iota.
  std::vector<int> shuffled;    // The devices of the list, which no iota spells.
  std::string iota_text;
  std::string list_text;
  std::array<std::array<int, 3>, probe_count> indices{};
  std::array<int, probe_count> probed_devices{};
};

/// At 8, 4,096 and 2^20 devices.
const std::vector<workload>& workloads();

/// The calls of operator new so far.
std::uint64_t allocation_count() noexcept;

/// Adds the benchmarks of one form of one library at one size.
struct cases {
  std::string form;
  std::string library;
  const workload& input;

  /// `op` takes nothing, or a number below probe_count. Its answer is built and destroyed in each round, and all
  /// that it captures is read anew.
  template <class Op>
  void add(const char* name, Op op, const char* label = "") const {
    const std::string path = name + ('/' + form) + '/' + std::to_string(input.devices) + '/' + library;
    benchmark::RegisterBenchmark(path.c_str(), [op = std::move(op), label](benchmark::State& state) {
      const std::uint64_t before = allocation_count();
      unsigned round = 0;
      for ([[maybe_unused]] auto _ : state) {
        auto answer = call(op, round++ % probe_count);
        benchmark::DoNotOptimize(answer);
      }
      const auto allocations = static_cast<double>(allocation_count() - before);
      state.counters["allocations"] = {allocations, benchmark::Counter::kAvgIterations};
      state.SetLabel(label);
    });
  }

 private:
  template <class Op>
  [[gnu::always_inline]] static auto call(const Op& op, unsigned probe) {
    if constexpr (std::is_invocable_v<Op, unsigned>) {
      return op(probe);
    } else {
      return op();
    }
  }
};

}  // namespace tessera::benchmarks
