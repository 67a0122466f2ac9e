// What one device holds during a run, if it has memory of its own and wastes none.
//
// Ops are ordered, fused and done in place as a compiler would. Arguments stay for the whole run, and a result takes
// the place of the argument that is donated to it.
#pragma once

#include <array>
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

/// What a buffer is to a model, as far as the flow of data tells.
enum class array_role {
  argument,    ///< Weights, optimizer state, caches and inputs.
  copy,        ///< An argument that is gathered, sliced or converted.
  gradient,    ///< It is on its way into an argument's update, and no product reads it.
  activation,  ///< Any other value that the program computes.
  other,       ///< Constants and results.
};

/// How many roles there are.
inline constexpr std::size_t array_role_count = 5;

/// A buffer that is alive at the peak.
struct held_buffer {
  buffer_kind kind{};       ///< It decides how long the buffer lives.
  std::int64_t bytes = 0;   ///< Its size on one device.
  source_op source;         ///< What it is first written for. All constants count as one buffer, without a source.
  bool is_donated = false;  ///< Of an argument: whether a result takes its place.
  shape held;               ///< Of the tile that is first written there.
  array_role role{};        ///< What it is to a model.
};

/// One device's memory during a run.
struct memory_use {
  std::int64_t peak_bytes = 0;          ///< The most that it holds at once.
  std::size_t peak_step = 0;            ///< When it first does, as an index into `over_time`.
  source_op peak_at;                    ///< The instruction that runs then.
  std::vector<held_buffer> buffers;     ///< At the peak, largest first. They add up to it.
  std::vector<std::int64_t> over_time;  ///< The bytes at each step. The body of a loop is there once.

  /// What the CPU executor takes for all devices together, without donation. It keeps one copy of what a group gathers.
  /// It is 0 for a program that the executor cannot run.
  std::int64_t cpu_executor_bytes = 0;

  std::array<std::int64_t, array_role_count> by_role{};  ///< The peak, by the number of each array_role.
  std::int64_t host_bytes = 0;                           ///< The most that it keeps in the host's memory.
};

/// For spmd_options::memory: a limit on `peak_bytes`, as the report counts them.
[[nodiscard]] memory_limit within_memory(std::int64_t bytes);

}  // namespace tessera::report
