// Measures an executor, and gives the machine whose forecasts match it.
//
// Each kind of op is timed at growing sizes, with all devices at work at once. The largest give its rate, and the
// smaller ones its curve.
#pragma once

#include <functional>

#include <tessera/cost/machine.hpp>
#include <tessera/hlo/module.hpp>

namespace tessera::driver {

/// Gives the seconds of one run of a per-device program. It must be the same in all processes that take part.
using run_timer = std::function<result<double>(const hlo::module&)>;

/// How long to measure.
struct calibration_options {
  int devices = 1;  ///< They are taken to be one node. With only one, links are taken to be as fast as memory.
  /// An op grows no further once it takes so long.
  double longest_seconds = 0.01;
  int rounds = 3;  ///< Each op counts with its best, since other jobs come and go.
};

/// The machine has no name and no size of memory, and nothing overlaps on it.
[[nodiscard]] result<cost::machine> calibrate(const run_timer& time_of, const calibration_options& options);

}  // namespace tessera::driver
