// A reshard as a list of steps that every device follows, with no IR.
//
// Each device holds one row-major buffer with the array's rank. A step reads part of the buffer's index as a digit,
// and trades it for digits of the device id. From rows to columns of an 8 x 8 array on 4 devices:
//
//   all-to-all along (4:1), splitting dim 1 by 4, joining dim 0 by 4: 48 bytes
//
// Each device cuts its 2 x 8 buffer into 4 pieces of 2 x 2, sends piece i to member i of its group, and stacks what
// it receives into 8 x 2.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <tessera/sharding/axes.hpp>
#include <tessera/support/extents.hpp>
#include <tessera/support/small_vector.hpp>
#include <tessera/support/text.hpp>

namespace tessera {

namespace detail {
class plan_builder;
}  // namespace detail

/// A digit of a buffer's index: the middle one when dimension `dim` is viewed as [before, size, rest].
struct buffer_digit {
  int dim = 0;
  int before = 0;
  int size = 0;

  friend constexpr bool operator==(buffer_digit, buffer_digit) = default;

  friend constexpr void append_to(text& out, buffer_digit value) {
    out << "dim " << value.dim << " by " << value.size;
    if (value.before != 1) out << " within each of " << value.before;
  }
};

enum class reshard_step_kind {
  slice,               ///< Member i keeps piece i of its buffer. Nothing is sent.
  reduce_scatter,      ///< Member i gets piece i of the combined buffers of its group.
  all_reduce,          ///< Every member gets the combined buffers of its group.
  all_to_all,          ///< Member i sends its piece j to member j, where it becomes piece i.
  collective_permute,  ///< The device with index i along `axes` sends to the one with index i along `target_axes`.
  all_gather,          ///< The buffer of member i becomes piece i on every member.
};

[[nodiscard]] constexpr std::string_view name_of(reshard_step_kind kind) noexcept {
  switch (kind) {
    case reshard_step_kind::slice: return "slice";
    case reshard_step_kind::reduce_scatter: return "reduce-scatter";
    case reshard_step_kind::all_reduce: return "all-reduce";
    case reshard_step_kind::all_to_all: return "all-to-all";
    case reshard_step_kind::collective_permute: return "collective-permute";
    case reshard_step_kind::all_gather: return "all-gather";
  }
  return {};
}

/// One step. It refers to its plan.
///
/// A group is the devices that differ only along `axes`, and a device is member index_along(axes, device) of it.
/// Piece i of a buffer is the elements at which a list of buffer digits, read major to minor, has the value i.
struct reshard_step {
  reshard_step_kind kind{};
  axis_span axes;
  axis_span target_axes;                 ///< Of a collective-permute, where both lists cover all devices.
  std::span<const buffer_digit> split;   ///< The pieces of the buffer before the step, in the order of the index.
  std::span<const buffer_digit> joined;  ///< The pieces of the buffer after it. No dimension is in both lists.
  std::int64_t bytes_received = 0;       ///< By one device, if collectives run on a ring.
  std::int64_t peak_bytes = 0;           ///< The larger of the buffers before and after.

  friend constexpr void append_to(text& out, const reshard_step& step) {
    out << name_of(step.kind) << " along " << tessera::joined(step.axes, "");
    if (!step.target_axes.empty()) out << " to " << tessera::joined(step.target_axes, "");
    if (!step.split.empty()) out << ", splitting " << tessera::joined(step.split, " and ");
    if (!step.joined.empty()) out << ", joining " << tessera::joined(step.joined, " and ");
    out << ": " << step.bytes_received << " bytes";
  }
};

/// The sizes of the buffer after `step`, given those before it.
[[nodiscard]] constexpr extents sizes_after(const reshard_step& step, extents sizes) {
  for (const buffer_digit piece : step.split) sizes[piece.dim] /= piece.size;
  for (const buffer_digit piece : step.joined) sizes[piece.dim] *= piece.size;
  return sizes;
}

/// Made by plan_reshard. A plan of up to 8 steps over a few axes allocates nothing, and can be a constexpr variable.
class reshard_plan {
 public:
  /// The steps in order, as values. It refers to the plan.
  class step_range {
   public:
    class iterator {
     public:
      using value_type = reshard_step;
      using difference_type = std::ptrdiff_t;

      constexpr iterator() noexcept = default;
      constexpr iterator(const reshard_plan& plan, int index) noexcept : plan_(&plan), index_(index) {}

      [[nodiscard]] constexpr reshard_step operator*() const noexcept { return plan_->step(index_); }
      constexpr iterator& operator++() noexcept {
        ++index_;
        return *this;
      }
      constexpr iterator operator++(int) noexcept { return {*plan_, index_++}; }
      friend constexpr bool operator==(iterator, iterator) = default;

     private:
      const reshard_plan* plan_ = nullptr;
      int index_ = 0;
    };

    constexpr explicit step_range(const reshard_plan& plan) noexcept : plan_(&plan) {}

    [[nodiscard]] constexpr int size() const noexcept { return plan_->records_.size(); }
    [[nodiscard]] constexpr bool empty() const noexcept { return size() == 0; }
    [[nodiscard]] constexpr reshard_step operator[](int index) const noexcept { return plan_->step(index); }
    [[nodiscard]] constexpr iterator begin() const noexcept { return {*plan_, 0}; }
    [[nodiscard]] constexpr iterator end() const noexcept { return {*plan_, size()}; }

   private:
    const reshard_plan* plan_;
  };

  /// None if each device holds its target tile already, or if the array has no elements.
  [[nodiscard]] constexpr step_range steps() const noexcept { return step_range(*this); }

  [[nodiscard]] constexpr int device_count() const noexcept { return device_count_; }
  [[nodiscard]] constexpr const extents& source_tile_sizes() const noexcept { return source_tile_sizes_; }
  [[nodiscard]] constexpr const extents& target_tile_sizes() const noexcept { return target_tile_sizes_; }

  /// By one device, over all steps.
  [[nodiscard]] constexpr std::int64_t bytes_received() const noexcept { return bytes_received_; }

  /// The largest buffer that a device holds, the source and target tiles included.
  [[nodiscard]] constexpr std::int64_t peak_bytes() const noexcept { return peak_bytes_; }

  /// At the prices that the plan was made for. It is 0 if nothing is communicated.
  [[nodiscard]] constexpr double cost() const noexcept { return cost_; }

  /// One line for each step.
  friend constexpr void append_to(text& out, const reshard_plan& plan) { out << joined(plan.steps(), "\n"); }

 private:
  friend class detail::plan_builder;

  // The lists of all steps lie end to end in two pools, which keeps a plan small enough to return by value.
  struct record {
    reshard_step_kind kind{};
    std::int16_t first_axis = 0;
    std::int16_t first_piece = 0;
    std::uint8_t axis_count = 0;
    std::uint8_t target_axis_count = 0;
    std::uint8_t split_count = 0;
    std::uint8_t joined_count = 0;
    std::int64_t bytes_received = 0;
    std::int64_t peak_bytes = 0;
  };

  [[nodiscard]] constexpr reshard_step step(int index) const noexcept {
    const record& stored = records_[index];
    const digit* const axes = axes_.data() + stored.first_axis;
    const buffer_digit* const pieces = pieces_.data() + stored.first_piece;
    return {.kind = stored.kind,
            .axes = {axes, stored.axis_count},
            .target_axes = {axes + stored.axis_count, stored.target_axis_count},
            .split = {pieces, stored.split_count},
            .joined = {pieces + stored.split_count, stored.joined_count},
            .bytes_received = stored.bytes_received,
            .peak_bytes = stored.peak_bytes};
  }

  int device_count_ = 1;
  std::int64_t bytes_received_ = 0;
  std::int64_t peak_bytes_ = 0;
  double cost_ = 0;
  extents source_tile_sizes_;
  extents target_tile_sizes_;
  small_vector<record, 8> records_;
  small_vector<digit, 40> axes_;
  small_vector<buffer_digit, 16> pieces_;
};

}  // namespace tessera
