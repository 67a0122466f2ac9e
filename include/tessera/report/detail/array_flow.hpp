// Follows arrays through kernels, and into and out of loops, branches and calls.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include <tessera/report/detail/kernels.hpp>

namespace tessera::report::detail {

/// It refers to the program.
class array_flow {
 public:
  enum class direction : std::uint8_t { forwards, backwards };
  using array_set = id_vector<array_id, char>;

  explicit array_flow(const kernel_program& program);

  /// The arrays that `starts` lead to, or come from, by way of kernels that `passes` accepts. Scalars lead nowhere, for
  /// they are mostly indices. Barriers and the ends of callees always pass.
  [[nodiscard]] array_set reach(std::span<const array_id> starts, direction way,
                                const std::function<bool(const kernel&)>& passes) const;

  /// The arrays that are written by kernels that `chosen` accepts, or backwards those that are read by them.
  [[nodiscard]] std::vector<array_id> ends_of(direction way, const std::function<bool(const kernel&)>& chosen) const;

 private:
  // Arrays are the first nodes, and kernels follow.
  void link(std::size_t from, std::size_t to);
  void link_callees(const kernel& caller);

  const kernel_program& program_;
  std::vector<const kernel*> kernels_;
  std::vector<small_vector<std::uint32_t, 2>> successors_;
  std::vector<small_vector<std::uint32_t, 2>> predecessors_;
};

}  // namespace tessera::report::detail
