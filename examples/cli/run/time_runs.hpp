// How long a program takes on its devices.
#pragma once

#include <optional>

#include "run/device_run.hpp"

namespace tessera::cli {

/// One run, or the median of `repeat` after a warm-up.
[[nodiscard]] result<double> time_runs(device_run& devices, std::optional<int> repeat);

}  // namespace tessera::cli
