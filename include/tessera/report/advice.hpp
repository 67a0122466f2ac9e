// The one annotation to add, change or drop, and what that saves. Each saving is measured, by partitioning the module
// with that change:
//
//   for (const report::advice& each : found.advice) std::cout << each.content << '\n';
//   const hlo::module better = report::follow(program, found.advice[0]);
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/report/source_op.hpp>

namespace tessera::report {

/// A place in a module that has, or is to get, a sharding.
struct annotation_site {
  source_op source;         ///< The instruction.
  std::optional<int> leaf;  ///< Which array of it, if it is a tuple.
};

/// By how much a device's figures fall. One that rises is negative.
struct saving {
  std::optional<double> seconds;  ///< Of the forecast. Nothing without a machine.
  std::int64_t bytes = 0;         ///< Received.
  double flops = 0;               ///< Computed.
  std::int64_t peak_bytes = 0;    ///< Held.
};

/// One change. Its saving is that of making it alone.
struct advice {
  /// One annotation of the user's code may be several of the module: in each layer, in the backward pass, and on the
  /// tuple of results.
  std::vector<annotation_site> sites;
  std::optional<sharding> from;  ///< Nothing if one is to be added.
  std::optional<sharding> to;    ///< In the axes of the report's mesh. Nothing if the annotation is to be dropped.
  std::string content;           ///< In words, without the place and the saving.
  saving saves;                  ///< Against the report that has this advice.
  std::optional<int> result;     ///< The number of the program's result, if the annotation is that of one.
};

/// The module with the change made.
/// Requires: the advice is from a report on this module.
[[nodiscard]] hlo::module follow(hlo::module program, const advice& change);

}  // namespace tessera::report
