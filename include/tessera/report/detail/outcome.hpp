// The few figures by which advice and a sweep compare programs, without the cost of a whole report.
#pragma once

#include <tessera/report/explain.hpp>

namespace tessera::report::detail {

/// A program that does not fit is the one that most needs a report.
[[nodiscard]] spmd_options tolerating_excess(spmd_options options);

/// Partitions the module without a word to the log.
/// Law: it is the sum() of explain(program, options).
[[nodiscard]] result<summary> outcome_of(const hlo::module& program, const spmd_options& options);

}  // namespace tessera::report::detail
