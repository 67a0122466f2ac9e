// Small ops do not reach the rates of large ones. A curve gives the time of an op from what it would take at full rate:
//
//   at full rate     0          knee                        far above the knee
//   more than that   startup    startup + half the ramp     startup + ramp
#pragma once

namespace tessera::cost {

/// All in seconds. By default an op runs at full rate, however small it is.
struct curve {
  double startup = 0;  ///< What even the smallest op takes.
  double ramp = 0;     ///< What a large op loses before it is at full rate.
  double knee = 0;     ///< The length of an op that loses half of that.

  /// For an op that would take `ideal` seconds at full rate.
  [[nodiscard]] constexpr double operator()(double ideal) const noexcept {
    return startup + ideal + (ideal > 0 ? ramp * ideal / (ideal + knee) : 0);
  }

  /// Whether each member is from 0 to 1 second.
  [[nodiscard]] constexpr bool is_valid() const noexcept {
    return startup >= 0 && startup <= 1 && ramp >= 0 && ramp <= 1 && knee >= 0 && knee <= 1;
  }
};

}  // namespace tessera::cost
