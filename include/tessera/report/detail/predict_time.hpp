// How long a per-device program takes on a machine, by the cost model that the partitioner chooses by.
#pragma once

#include <tessera/report/explain.hpp>

namespace tessera::report::detail {

/// Requires: the module passes hlo::verify, and the machine check_valid.
[[nodiscard]] result<step_time> predict_time(const hlo::module& per_device, device_counts counts,
                                             const cost::machine& cluster);

}  // namespace tessera::report::detail
