// Appends steps to a plan, and keeps its account of bytes and cost.
#pragma once

#include <cstdint>

#include <tessera/reshard/detail/axis_sets.hpp>
#include <tessera/reshard/detail/problem.hpp>
#include <tessera/reshard/options.hpp>
#include <tessera/reshard/plan.hpp>

namespace tessera::detail {

class plan_builder {
 public:
  /// Starts `plan` afresh.
  constexpr plan_builder(reshard_plan& plan, const reshard_problem& problem)
      : plan_(plan), options_(problem.options), buffer_bytes_(problem.source_bytes) {
    plan.device_count_ = problem.from.device_count();
    plan.bytes_received_ = 0;
    plan.peak_bytes_ = problem.source_bytes;
    plan.cost_ = 0;
    plan.source_tile_sizes_ = problem.source_tile;
    plan.target_tile_sizes_ = problem.target_tile;
    plan.records_.clear();
    plan.axes_.clear();
    plan.pieces_.clear();
  }

  /// The step's bytes are worked out here.
  constexpr void add(reshard_step step) {
    const std::int64_t before = buffer_bytes_;
    count_bytes(step);
    step.peak_bytes = before > buffer_bytes_ ? before : buffer_bytes_;
    plan_.records_.push_back({.kind = step.kind,
                              .first_axis = static_cast<std::int16_t>(plan_.axes_.size()),
                              .first_piece = static_cast<std::int16_t>(plan_.pieces_.size()),
                              .axis_count = static_cast<std::uint8_t>(step.axes.size()),
                              .target_axis_count = static_cast<std::uint8_t>(step.target_axes.size()),
                              .split_count = static_cast<std::uint8_t>(step.split.size()),
                              .joined_count = static_cast<std::uint8_t>(step.joined.size()),
                              .bytes_received = step.bytes_received,
                              .peak_bytes = step.peak_bytes});
    plan_.axes_.append(step.axes);
    plan_.axes_.append(step.target_axes);
    plan_.pieces_.append(step.split);
    plan_.pieces_.append(step.joined);
    plan_.bytes_received_ += step.bytes_received;
    if (step.peak_bytes > plan_.peak_bytes_) plan_.peak_bytes_ = step.peak_bytes;
    if (step.kind != reshard_step_kind::slice) {
      plan_.cost_ += options_.price_per_step + (price_per_byte(step) * static_cast<double>(step.bytes_received));
    }
  }

 private:
  constexpr void count_bytes(reshard_step& step) noexcept {
    const int members = index_count(step.axes);
    const std::int64_t bytes = buffer_bytes_;
    switch (step.kind) {
      case reshard_step_kind::slice: buffer_bytes_ /= members; break;
      case reshard_step_kind::reduce_scatter:
        buffer_bytes_ /= members;
        step.bytes_received = bytes - buffer_bytes_;
        break;
      case reshard_step_kind::all_reduce: step.bytes_received = (2 * bytes) - (2 * bytes / members); break;
      case reshard_step_kind::all_to_all: step.bytes_received = bytes - (bytes / members); break;
      case reshard_step_kind::collective_permute: step.bytes_received = bytes; break;
      case reshard_step_kind::all_gather:
        buffer_bytes_ *= members;
        step.bytes_received = buffer_bytes_ - bytes;
        break;
    }
  }

  [[nodiscard]] constexpr double price_per_byte(const reshard_step& step) const noexcept {
    double price = options_.price_per_byte;
    for (const auto& [axis, price_along_axis] : options_.axis_prices) {
      if (price_along_axis > price && crosses(step, axis)) price = price_along_axis;
    }
    return price;
  }

  /// Whether data may pass between devices that differ along `axis`.
  [[nodiscard]] static constexpr bool crosses(const reshard_step& step, digit axis) noexcept {
    int weight = index_count(step.axes);
    for (const digit own : step.axes) {
      weight /= own.size;
      if (!on_one_mesh(own, axis)) return true;
      if (!overlap(own, axis)) continue;
      const digit part = shared_part(own, axis);
      if (!has_at_weight(step.target_axes, part, weight * (part.stride / own.stride))) return true;
    }
    return false;
  }

  /// Whether `part` is the digit of the index along `axes` that counts in units of `wanted`.
  [[nodiscard]] static constexpr bool has_at_weight(axis_span axes, digit part, int wanted) noexcept {
    int weight = index_count(axes);
    for (const digit axis : axes) {
      weight /= axis.size;
      if (covers(axis, part)) return on_one_mesh(axis, part) && weight * (part.stride / axis.stride) == wanted;
    }
    return false;
  }

  reshard_plan& plan_;
  const reshard_options& options_;
  std::int64_t buffer_bytes_;
};

}  // namespace tessera::detail
