// How long a per-device program takes on a machine, by the cost model that the partitioner chooses by.
//
// A loop takes as long as its first trip, and for each further one what a second trip adds to that.
#pragma once

#include <set>
#include <string>

#include <tessera/ir/device_counts.hpp>
#include <tessera/report/detail/kernels.hpp>
#include <tessera/report/detail/source_index.hpp>
#include <tessera/report/time.hpp>

namespace tessera::report::detail {

/// Of all runs of a collective.
struct transfer_time {
  double seconds = 0;
  double exposed = 0;
};

struct forecast {
  step_time time;
  id_vector<hlo::instruction_id, transfer_time> transfers;
  std::set<std::string> assumptions;  ///< About what the machine does not say.
};

/// Without `source_of` it has no timelines.
/// Requires: the machine passes check_valid.
[[nodiscard]] result<forecast> predict_time(const kernel_program& program, device_counts counts,
                                            const cost::machine& cluster, const source_finder& source_of = {});

}  // namespace tessera::report::detail
