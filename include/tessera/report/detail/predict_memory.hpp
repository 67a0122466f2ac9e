// How much memory one device needs at each step of a per-device program.
#pragma once

#include <functional>

#include <tessera/hlo/module.hpp>
#include <tessera/ir/device_counts.hpp>
#include <tessera/report/memory.hpp>

namespace tessera::report::detail {

using source_finder = std::function<source_op(std::optional<hlo::instruction_id>)>;

/// By the lifetimes of the buffers in the executors' plan. Requires: the module passes hlo::verify.
[[nodiscard]] result<memory_use> predict_memory(const hlo::module& per_device, device_counts counts,
                                                const source_finder& source_of);

/// For memory_use::cpu_executor_bytes, which the above leaves 0.
[[nodiscard]] result<std::int64_t> bytes_on_cpu(const hlo::module& per_device, device_counts counts);

}  // namespace tessera::report::detail
