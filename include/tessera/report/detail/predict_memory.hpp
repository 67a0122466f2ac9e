// How much memory one device needs at each step of a per-device program.
#pragma once

#include <tessera/ir/device_counts.hpp>
#include <tessera/report/detail/kernels.hpp>
#include <tessera/report/detail/source_index.hpp>
#include <tessera/report/memory.hpp>

namespace tessera::report::detail {

/// All but `cpu_executor_bytes`. Only with `finds_roles` does it tell temporaries apart.
[[nodiscard]] result<memory_use> predict_memory(const kernel_program& program, const source_finder& source_of,
                                                bool finds_roles = false);

/// For memory_use::cpu_executor_bytes.
[[nodiscard]] std::int64_t bytes_on_cpu(const hlo::module& per_device, device_counts counts);

}  // namespace tessera::report::detail
