// Which arrays are written in place, and so share one buffer.
//
//   cache' = update(cache, row)     in place, if nothing reads `cache` later, and it is a temporary or is donated
//   y = exp(x)                      likewise, for each element is read before it is written
//
// A loop's body is a routine whose arguments are all donated to its results.
#pragma once

#include <cstddef>

#include <tessera/report/detail/kernels.hpp>

namespace tessera::report::detail {

/// Sets `array_write::over`. An update that cannot be in place is charged for copying its array, and a result that
/// is an argument or another result gets a copy.
void share_buffers(kernel_program& program);

/// For each array that is its own storage, the position of the last kernel of its routine that needs it. That of a
/// result is the number of kernels.
[[nodiscard]] id_vector<array_id, std::size_t> last_uses(const kernel_program& program);

}  // namespace tessera::report::detail
