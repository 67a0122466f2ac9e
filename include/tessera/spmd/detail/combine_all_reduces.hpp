// Makes one all-reduce of several small ones that have the same groups, since each would cost its latency.
//
// A small all-reduce waits, and so does the small work that depends on it, until something large needs one of them.
// Nothing large ever moves, so the program's peak memory stays what it was.
#pragma once

#include <cstdint>

#include <tessera/hlo/module.hpp>

namespace tessera::detail {

/// Combines those that the partitioner made, into all-reduces of at most `max_bytes`. Handles change.
void combine_all_reduces(hlo::module& program, std::int64_t max_bytes);

}  // namespace tessera::detail
