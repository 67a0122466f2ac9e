#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "io/progress.hpp"
#include "io/statistics.hpp"
#include "run/time_runs.hpp"

namespace tessera::cli {

result<double> time_runs(device_run& devices, std::optional<int> repeat) {
  set_stage("running");
  if (repeat) TESSERA_TRY(devices.run());
  std::vector<double> seconds;
  for (int round = 0; round < repeat.value_or(1); ++round) {
    if (repeat) set_stage(fmt::format("run {} of {}", round + 1, *repeat));
    const stopwatch watch;
    TESSERA_TRY(devices.run());
    seconds.push_back(watch.seconds());
  }
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

}  // namespace tessera::cli
