// Finds advice by trying it. The annotations that the dearest collectives stem from are each changed in a few ways:
//
//   dropped                          given the layout before or after the reshard
//   without the collective's axes    with those axes on another dimension
//
// A product that devices repeat gets an annotation that splits it along the idle axes. The likeliest changes are
// partitioned, and the best for each annotation is kept.
#pragma once

#include <vector>

#include <tessera/report/detail/source_index.hpp>
#include <tessera/report/explain.hpp>

namespace tessera::report::detail {

/// The largest saving first.
/// Requires: `found` is the report on the module of `sources`, with these options.
[[nodiscard]] std::vector<advice> advise(const source_index& sources, const spmd_options& options,
                                         const explanation& found, const advice_options& how);

}  // namespace tessera::report::detail
