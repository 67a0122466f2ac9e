#include <tessera/report/detail/outcome.hpp>
#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/report/detail/predict_time.hpp>
#include <tessera/report/detail/traffic.hpp>
#include <tessera/spmd/partition.hpp>

namespace tessera::report::detail {

spmd_options tolerating_excess(spmd_options options) {
  if (options.memory) options.memory->excess_is_error = false;
  return options;
}

result<summary> outcome_of(const hlo::module& program, const spmd_options& options) {
  spmd_options quiet = tolerating_excess(options);
  quiet.log = {};
  quiet.build_collective = {};
  TESSERA_TRY_ASSIGN(const partition_result split, partition(program, quiet));
  const device_counts counts = split.program.header.counts();
  TESSERA_TRY_ASSIGN(const traffic sent, traffic_of(split.program, counts));
  summary found{.bytes = sent.bytes, .unknowns = sent.uncounted.size() + sent.guessed_loops.size()};
  for (const double flops : flops_in_one_run(split.program)) found.flops += flops;
  TESSERA_TRY_ASSIGN(const kernel_program kernels, kernels_of(split.program));
  TESSERA_TRY_ASSIGN(const memory_use memory, predict_memory(kernels, [](auto) { return source_op(); }));
  found.peak_bytes = memory.peak_bytes;
  if (!options.machine) return found;
  TESSERA_TRY_ASSIGN(const forecast foreseen, predict_time(kernels, counts, *options.machine));
  found.seconds = foreseen.time.seconds;
  found.serial_seconds = foreseen.time.serial_seconds();
  return found;
}

}  // namespace tessera::report::detail
