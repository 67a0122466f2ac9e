// What one device holds during a run, if it has memory of its own and wastes none.
//
// Elementwise ops are fused and work in place, as in tessera's executors. Arguments stay for the whole run, and a
// result takes the place of the argument that is donated to it.
#pragma once

#include <cstdint>
#include <vector>

#include <tessera/report/source_op.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::report {

/// What a buffer is for.
enum class buffer_kind {
  argument,   ///< It holds an array that the program is given.
  constant,   ///< It holds the program's literals.
  temporary,  ///< It holds a value between two ops.
  result,     ///< It holds an array that the program returns.
};

/// A buffer that is alive at the peak.
struct held_buffer {
  buffer_kind kind{};       ///< It decides how long the buffer lives.
  std::int64_t bytes = 0;   ///< Its size on one device.
  source_op source;         ///< What it is first written for. All constants count as one buffer, without a source.
  bool is_donated = false;  ///< Of an argument: whether a result takes its place.
};

/// One device's memory during a run.
struct memory_use {
  std::int64_t peak_bytes = 0;          ///< The most that it holds at once.
  std::size_t peak_step = 0;            ///< When it first does, as an index into `over_time`.
  source_op peak_at;                    ///< The instruction that runs then.
  std::vector<held_buffer> buffers;     ///< At the peak, largest first. They add up to it.
  std::vector<std::int64_t> over_time;  ///< The bytes at each step. The body of a loop is there once.

  /// What the CPU executor takes for all devices together, without donation. It keeps one copy of what a group gathers.
  std::int64_t cpu_executor_bytes = 0;
};

/// For spmd_options::memory: a limit on `peak_bytes`, as the report counts them.
[[nodiscard]] memory_limit within_memory(std::int64_t bytes);

}  // namespace tessera::report
