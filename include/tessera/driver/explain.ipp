#include <tbb/parallel_for.h>

#include <tessera/driver/explain.hpp>
#include <tessera/driver/read.hpp>

namespace tessera::driver {

void on_all_cores(std::size_t count, const std::function<void(std::size_t)>& job) {
  tbb::parallel_for(std::size_t{0}, count, job, tbb::simple_partitioner());
}

result<report::explanation> explain(const hlo::module& program, const spmd_options& options,
                                    const report_request& request) {
  TESSERA_TRY_ASSIGN(report::explanation found,
                     request.is_partitioned
                         ? report::explain_partitioned(program, request.grid, options.machine)
                         : report::explain(program, options, request.grid, {request.trials, on_all_cores}));
  if (options.memory) found.memory_limit = options.memory->bytes;
  if (request.against == nullptr) return found;

  // The places of its errors are in another text than the module's.
  const auto theirs = [&]() -> result<report::explanation> {
    hlo::module other = *request.against;
    const device_counts counts{other.header.replica_count.value_or(found.replicas),
                               other.header.num_partitions.value_or(found.partitions)};
    if (counts.replicas != found.replicas || counts.partitions != found.partitions) {
      return invalid_input("there are ", counts.partitions, " partitions in ", counts.replicas, " replicas, not ",
                           found.partitions, " in ", found.replicas);
    }
    TESSERA_TRY(take_as_per_device(other, {found.partitions, found.replicas}));
    return report::explain_partitioned(other, found.grid, options.machine);
  }();
  if (!theirs) return error(theirs.error()).at({}).with_prefix("in the program to compare with, ");
  found.against = report::compare(found, *theirs);
  return found;
}

}  // namespace tessera::driver
