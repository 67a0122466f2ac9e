// When each kernel of a routine runs, if all that can overlap does.
//
// A device computes in one *lane*, and communicates in one for each kind of link. A kernel starts once its operands are
// there, in whatever time the kernels before it have left idle in its lane. So a gather of weights moves ahead of the
// products before it, and an all-reduce between two products is exposed unless other work is ready:
//
//   compute   [ dot 1 ]          [ dot 2 ]
//   links     [gather ][ reduce ]
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <tessera/report/detail/kernels.hpp>

namespace tessera::report::detail {

inline constexpr int compute_lane = 0;

struct kernel_time {
  int lane = compute_lane;
  double seconds = 0;
};

/// A kernel may run in several.
struct time_slice {
  std::size_t position = 0;  ///< Of the kernel.
  double start = 0;
  double end = 0;
};

struct schedule {
  double seconds = 0;
  std::vector<time_slice> slices;
};

class scheduler {
 public:
  scheduler(const kernel_program& program, bool overlaps)
      : ready_(program.arrays.size()), feeds_transfer_(program.arrays.size()), overlaps_(overlaps) {}

  /// `times` has an entry for each kernel. Each trip gets the results of the one before as its parameters.
  [[nodiscard]] schedule run(const routine& own, std::span<const kernel_time> times, int trips);

 private:
  id_vector<array_id, double> ready_;
  id_vector<array_id, char> feeds_transfer_;
  bool overlaps_;
};

/// For each kernel, how long it communicates while the device has nothing to compute.
[[nodiscard]] std::vector<double> exposed_times(const schedule& planned, std::span<const kernel_time> times);

}  // namespace tessera::report::detail
