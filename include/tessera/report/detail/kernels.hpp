// A per-device program as a compiler would run it: kernels that read and write stored arrays. The forecasts of time
// and of memory both read this.
//
//   h = dot(x, w)                   product   reads x, w    writes h
//   e = exp(h), s = add(e, b)                 (fused into the next)
//   y = reduce(s)                   stream    reads h, b    writes y
//
// Tuples are gone, and calls are inlined. The bodies of loops and branches are *routines* of their own, so the size of
// all this is linear in the module's.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <tessera/cost/machine.hpp>
#include <tessera/hlo/module.hpp>
#include <tessera/spmd/detail/graph/tables.hpp>

namespace tessera::report::detail {

using tessera::detail::id_vector;

enum class array_id : std::uint32_t {};

struct stored_array {
  const shape* form = nullptr;
  hlo::instruction_id made_by{};
  array_id storage{};  ///< Itself, unless it is another array under a new name, as after a barrier.
  bool is_constant = false;
  bool is_on_host = false;

  [[nodiscard]] std::int64_t bytes() const noexcept { return form->is_array() ? form->byte_size() : 0; }
};

struct array_read {
  array_id array{};
  double bytes = 0;
  bool is_aligned = false;  ///< Whether each element is read only for the result's element at the same position.
};

struct array_write {
  array_id array{};
  double bytes = 0;
  std::optional<array_id> base;  ///< What it starts as, if it is an update, a loop's variable or a new name.
  std::optional<array_id> over;  ///< The array whose memory it takes. See buffers.hpp.
};

enum class kernel_kind : std::uint8_t {
  stream,  ///< It is bound by memory.
  product,
  collective,
  to_host,
  to_device,
  barrier,  ///< It only gives arrays new names.
  call,
  branches,
  loop,
};

struct kernel {
  kernel_kind kind{};
  hlo::instruction_id id{};
  bool only_moves = false;  ///< Whether it computes nothing but conversions.
  cost::work work;          ///< Its bytes count only if the op states them.
  small_vector<array_read, 4> reads;
  small_vector<array_write, 1> writes;
  /// If it has callees: the arrays that they get, callee by callee. A loop's variable has none if it starts as a value
  /// that was never stored.
  std::vector<std::optional<array_id>> arguments;

  [[nodiscard]] bool has_callees() const noexcept { return kind >= kernel_kind::call; }
};

struct routine {
  std::vector<array_id> parameters;
  std::vector<array_id> results;
  std::vector<kernel> kernels;
  /// For each result, the parameter whose memory it is to take.
  std::vector<std::optional<array_id>> donors;
  bool is_used = false;
};

struct kernel_program {
  const hlo::module& source;
  id_vector<array_id, stored_array> arrays;
  id_vector<hlo::computation_id, routine> routines;
  std::vector<hlo::computation_id> order;  ///< Of those that are used, callees first.

  [[nodiscard]] const routine& entry() const noexcept { return routines[source.entry()]; }
};

/// It refers to the module. Unless that is scheduled, ops that would keep large arrays alive for long move up.
/// Requires: the module passes hlo::verify.
[[nodiscard]] result<kernel_program> kernels_of(const hlo::module& per_device);

}  // namespace tessera::report::detail
