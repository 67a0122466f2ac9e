// Finds the way of partitioning that fits spmd_options::memory, and gives up the least time for it.
//
// The peak is known only of a finished program. So the module is partitioned in ever thriftier ways until one fits:
//
//   1. with the memory that is left over, for larger tiles and for more reshards before loops
//   2. as without a limit, and then with the ops ordered so that arrays die as early as can be
//   3. gathering again instead of keeping, and keeping reshards inside loops
//   4. with a price on memory in the choice for the whole program, which rises
//   5. with products as windowed einsums, which gather nothing whole
#pragma once

#include <functional>
#include <optional>

#include <tessera/spmd/detail/choose/choice_graph.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {

/// One way of trading time for memory.
struct thrift {
  memory_policy choices;
  std::optional<std::int64_t> max_hoisted_bytes;  ///< In place of the options'.
  bool gathers_again = false;
  bool shortens_lives = false;
  bool windows_products = false;

  /// The options that it amounts to.
  [[nodiscard]] spmd_options applied_to(spmd_options options) const;
};

/// Calls `partitioned` for one way after another, and last for the one that is to be taken. If none fits and that is no
/// error, this warns, and takes the way that came closest.
/// Requires: the options have a limit.
[[nodiscard]] result<void> fit_memory(const spmd_options& options,
                                      const std::function<result<const hlo::module*>(const thrift&)>& partitioned);

}  // namespace tessera::detail
