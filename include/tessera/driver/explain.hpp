// From a module of either kind to its report, with advice found on all cores.
//
//   TESSERA_TRY_ASSIGN(const report::explanation found, driver::explain(program, how, {.against = &xla_dump}));
#pragma once

#include <optional>

#include <tessera/report/meshes.hpp>

namespace tessera::driver {

/// What `explain` is asked beside the partitioner's options.
struct report_request {
  bool is_partitioned = false;           ///< Whether the module is a per-device program, with its counts in its header.
  mesh grid;                             ///< As for report::explain.
  std::optional<int> trials;             ///< As in report::advice_options.
  const hlo::module* against = nullptr;  ///< A per-device program to compare with.
};

/// The report that the command and the Python package give.
/// Requires: `program` has been verified.
[[nodiscard]] result<report::explanation> explain(const hlo::module& program, const spmd_options& options,
                                                  const report_request& request = {});

/// A report::job_runner.
void on_all_cores(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace tessera::driver
