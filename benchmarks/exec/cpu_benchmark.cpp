#include <cstdint>

#include <tessera/exec/cpu/executable.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/runtime/random.hpp>
#include <tessera/spmd/partition.hpp>

#include "programs.hpp"

namespace tessera::benchmarks {
namespace {

hlo::module per_device_program(const std::string& source) {
  return unwrap(partition(unwrap(hlo::parse(source)))).program;
}

cpu::executable compile_for_cpu(const hlo::module& program) {
  return unwrap(cpu::compile(program, {.partitions = program.header.num_partitions.value_or(1)}));
}

void time_prepare(benchmark::State& state, const std::string& source) {
  const hlo::module program = per_device_program(source);
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(compile_for_cpu(program));
}

void time_run(benchmark::State& state, const std::string& source) {
  cpu::executable step = compile_for_cpu(per_device_program(source));
  int leaf = 0;
  for (const shape& tile : step.parameter_shapes()) {
    const array argument = unwrap(random_array(tile, static_cast<std::uint64_t>(leaf)));
    for (int device = 0; device < step.device_count(); ++device) unwrap(step.set_argument(device, leaf, argument));
    ++leaf;
  }
  unwrap(step.run());
  for ([[maybe_unused]] auto round : state) unwrap(step.run());
  state.counters["peak_bytes"] = static_cast<double>(step.peak_bytes());
}

const for_each_program preparing("prepare", time_prepare);
const for_each_program running("run", time_run);

}  // namespace
}  // namespace tessera::benchmarks
