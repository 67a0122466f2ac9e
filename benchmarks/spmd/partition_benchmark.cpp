#include <cstdint>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/spmd/propagate.hpp>

#include "programs.hpp"

namespace tessera::benchmarks {
namespace {

template <auto Pass>
void time_pass(benchmark::State& state, const std::string& source) {
  const hlo::module program = unwrap(hlo::parse(source));
  unwrap(hlo::verify(program));
  const spmd_options options{.assume_verified = true};
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(unwrap(Pass(program, options)));
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(program.instruction_count()));
}

const for_each_program propagating("propagate", time_pass<propagate>);
const for_each_program partitioning("propagate_and_partition", time_pass<partition>);

}  // namespace
}  // namespace tessera::benchmarks
