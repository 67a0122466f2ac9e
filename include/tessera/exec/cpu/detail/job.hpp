// A step, prepared for the CPU: independent tasks, in a number that does not depend on the threads that run them.
//
// Each family of kernels has a file impl/<family>_job.ipp. To add one, declare it here and name it in `prepare`
// (impl/executable.ipp).
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

#include <tessera/exec/cpu/detail/lane_kernels.hpp>
#include <tessera/exec/custom_kernels.hpp>
#include <tessera/exec/plan.hpp>

namespace tessera::cpu::detail {

/// The memory of all devices.
struct device_memory {
  const exec::plan* plan = nullptr;
  std::byte* constants = nullptr;
  std::byte* arenas = nullptr;
  std::int64_t arena_stride = 0;

  [[nodiscard]] std::byte* address(exec::buffer_id id, int device) const noexcept {
    const exec::buffer& holder = (*plan)[id];
    return (holder.role == exec::buffer_role::constant ? constants : arenas + (device * arena_stride)) + holder.offset;
  }

  /// Of the element whose index is all zeros. Requires: there is one.
  [[nodiscard]] std::byte* address(const exec::array_ref& ref, int device) const noexcept {
    std::int64_t shift = 0;
    if (ref.shift) std::memcpy(&shift, address(*ref.shift, device), sizeof shift);
    return address(ref.buffer, device) + ((ref.offset + shift) * byte_width(ref.type));
  }
};

struct task {
  const device_memory& memory;
  std::span<const int> devices;  ///< One, or the members of a collective's group.
  std::int64_t number;
  std::byte* scratch;  ///< The thread's own, aligned to 64 bytes.

  [[nodiscard]] std::byte* address(const exec::array_ref& ref, std::size_t member = 0) const noexcept {
    return memory.address(ref, devices[member]);
  }
};

/// Refers to its step.
struct job {
  std::int64_t task_count = 1;
  std::size_t scratch_bytes = 0;
  std::function<result<void>(const task&)> run;  ///< Allocates nothing, though a library that it calls may.
};

/// About how many elements a task handles: enough to hide the cost of starting it.
inline constexpr std::int64_t task_elements = 1 << 15;

result<job> loop_job(const exec::step& step, const vector_kernels& kernels);
result<job> triangular_job(const exec::step& step);
/// Taller tiles are more efficient, so they shrink only until there are `wanted_tasks` of them.
result<job> dot_job(const exec::step& step, int wanted_tasks);
result<job> reduce_job(const exec::step& step, const vector_kernels& kernels);
result<job> gather_job(const exec::step& step);
result<job> scatter_job(const exec::step& step, const vector_kernels& kernels);
result<job> collective_job(const exec::step& step, const vector_kernels& kernels);
result<job> convolution_job(const exec::step& step);
result<job> reduce_window_job(const exec::step& step, const vector_kernels& kernels);
result<job> select_and_scatter_job(const exec::step& step, const vector_kernels& kernels);
result<job> sort_job(const exec::step& step, const vector_kernels& kernels);
result<job> fft_job(const exec::step& step);
result<job> custom_call_job(const exec::step& step, const custom_kernels& kernels);

}  // namespace tessera::cpu::detail
