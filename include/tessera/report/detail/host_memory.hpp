// Which arrays lie in the host's memory. A module marks only where they cross:
//
//   h = to-host(x)          on the host
//   s = update(stack, h)    on the host, as is the stack, through all the loops that carry it
//   y = to-device(slice(s))
//
// JAX's HLO text does not say where an argument lies. One that is only ever moved to the device is on the host.
#pragma once

#include <optional>

#include <tessera/report/detail/kernels.hpp>

namespace tessera::report::detail {

/// `to_host` or `to_device`, if the instruction says where its result is to lie.
[[nodiscard]] std::optional<kernel_kind> memory_move_of(const hlo::module& program, hlo::instruction_id id);

/// Sets `is_on_host`, and makes a barrier of each move whose array is there already.
void find_host_arrays(kernel_program& program);

}  // namespace tessera::report::detail
