// Small modules, and a machine with round numbers, for the tests of reports.
#pragma once

#include <string_view>

#include <tessera/hlo.hpp>
#include <tessera/report.hpp>

#include "testing.hpp"

namespace tessera::testing::reports {

inline constexpr std::string_view sum =
    "\nsum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n";
inline constexpr std::string_view matmul = ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";

inline hlo::module module_of(std::string_view entry, std::string_view header = "", std::string_view callees = "") {
  return unwrap(
      hlo::parse(concat("HloModule m, num_partitions=8", header, sum, callees, "\nENTRY e {\n", entry, "\n}")));
}

/// The condition `test`, for so many trips of a loop whose state has this shape and starts with its counter.
inline text counting_to(int trips, std::string_view state) {
  return concat("test { s = ", state, " parameter(0)  i = s32[] get-tuple-element(s), index=0  n = s32[] constant(",
                trips, ")  ROOT go = pred[] compare(i, n), direction=LT }\n");
}

/// The start of the body of such a loop, which leaves the next count in `j`.
inline text body_of(std::string_view state) {
  return concat("body { s = ", state, " parameter(0)  i = s32[] get-tuple-element(s), index=0  one = s32[] constant(1)",
                "  j = s32[] add(i, one)\n");
}

}  // namespace tessera::testing::reports
