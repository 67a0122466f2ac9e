// Appends steps to a plan, and keeps its account of bytes and cost.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include <tessera/reshard/detail/device_mapping.hpp>
#include <tessera/reshard/detail/problem.hpp>
#include <tessera/reshard/plan.hpp>

namespace tessera::detail {

class plan_builder {
 public:
  /// Starts `plan` afresh.
  constexpr plan_builder(reshard_plan& plan, const reshard_problem& problem)
      : plan_(plan), problem_(problem), buffer_bytes_(problem.source_bytes) {
    plan.device_count_ = problem.from.device_count();
    plan.collective_count_ = 0;
    plan.bytes_received_ = 0;
    plan.peak_bytes_ = problem.source_bytes;
    plan.cost_ = 0;
    plan.source_tile_sizes_ = problem.source_tile;
    plan.target_tile_sizes_ = problem.target_tile;
    plan.records_.clear();
    plan.axes_.clear();
    plan.pieces_.clear();
    plan.tables_.clear();
    if (problem.source_holder && problem.source_bytes > 0) clear_all_but(*problem.source_holder);
    if (!problem.unfilled.empty()) append({.kind = reshard_step_kind::clear, .axes = problem.unfilled}, buffer_bytes_);
  }

  /// Whether devices are still numbered in the source's order, and the target has another.
  [[nodiscard]] constexpr bool must_change_order() const noexcept {
    return problem_.orders_differ && !in_target_order_;
  }

  /// A slice or a collective within groups. Its bytes are worked out here.
  constexpr void add(reshard_step step) {
    const int members = index_count(step.axes);
    std::int64_t after = buffer_bytes_;
    if (step.kind == reshard_step_kind::slice || step.kind == reshard_step_kind::reduce_scatter) after /= members;
    if (step.kind == reshard_step_kind::all_gather) after *= members;
    if (step.kind != reshard_step_kind::slice) {
      step.collectives = 1;
      step.bytes_received = cost::bytes_received(pattern_of(step.kind), buffer_bytes_, members);
    }
    append(step, after);
  }

  /// Every device sends its buffer to its successor. That merges with an all-to-all just before it, if it pays.
  constexpr void permute(const device_mapping& successors) {
    reshard_step step{.kind = reshard_step_kind::collective_permute,
                      .senders = successors.senders,
                      .receivers = successors.receivers,
                      .collectives = 1,
                      .bytes_received = buffer_bytes_};
    if (!merge_with_all_to_all(step)) append(step, buffer_bytes_);
  }

  constexpr void send_buffer(lone_transfer only) {
    append({.kind = reshard_step_kind::collective_permute,
            .only = only,
            .collectives = 1,
            .bytes_received = buffer_bytes_},
           buffer_bytes_);
  }

  constexpr void resize(const extents& sizes) {
    append({.kind = reshard_step_kind::resize}, product(sizes) * problem_.element_bytes, {.sizes = sizes});
  }

  constexpr void send_overlaps(const device_mapping& successors, std::vector<dim_overlaps> overlaps,
                               const extents& sizes) {
    // The sum over all rounds of a product of lengths is the product of each dimension's sum.
    std::int64_t bytes = problem_.element_bytes;
    std::int64_t kept_bytes = successors.senders == successors.receivers && !must_change_order() ? bytes : 0;
    std::int64_t rounds = 1;
    std::int64_t kept_rounds = kept_bytes == 0 ? 0 : 1;
    for (int dim = 0; dim < sizes.size(); ++dim) {
      const dim_overlaps& along = overlaps[static_cast<std::size_t>(dim)];
      turn_totals all{along.turns.empty() ? 1 : 0, along.turns.empty() ? sizes[dim] : 0};
      turn_totals diagonal = all;
      for (const overlap_turn& turn : along.turns) {
        all = {all.count + 1, all.length + turn.length};
        if (turn.is_diagonal && along.source_tiles == along.target_tiles)
          diagonal = {diagonal.count + 1, diagonal.length + turn.length};
      }
      bytes = checked_multiply(bytes, all.length).value_or(max_reshard_bytes);
      rounds = rounds * all.count < most_rounds ? rounds * all.count : most_rounds;
      kept_bytes *= diagonal.length;
      kept_rounds *= diagonal.count;
    }
    append({.kind = reshard_step_kind::send_overlaps,
            .senders = successors.senders,
            .receivers = successors.receivers,
            .collectives = static_cast<int>(rounds - kept_rounds),
            .bytes_received = bytes - kept_bytes},
           product(sizes) * problem_.element_bytes, {sizes, std::move(overlaps)});
  }

  /// Switches to the target's order without a step, which is right where every device holds the same.
  constexpr void adopt_target_order() noexcept { in_target_order_ = true; }

  constexpr void finish() {
    plan_.source_order_.assign(problem_.source_order.begin(), problem_.source_order.end());
    plan_.target_order_.assign(problem_.target_order.begin(), problem_.target_order.end());
  }

 private:
  static constexpr std::int64_t most_rounds = 1 << 20;

  struct turn_totals {
    std::int64_t count;
    std::int64_t length;
  };

  constexpr void clear_all_but(int holder) {
    append({.kind = reshard_step_kind::clear, .only = lone_transfer{holder, holder}}, buffer_bytes_);
  }

  constexpr bool merge_with_all_to_all(reshard_step permute) {
    if (plan_.records_.empty() || plan_.records_.back().kind != reshard_step_kind::all_to_all) return false;
    const reshard_step exchange = plan_.step(plan_.records_.size() - 1);
    reshard_step merged = permute;
    merged.kind = reshard_step_kind::send_pieces;
    merged.axes = exchange.axes;
    merged.collectives = index_count(exchange.axes);
    const int gathers = problem_.target_bytes > buffer_bytes_ ? 1 : 0;
    const double saving = cost_of(exchange) + cost_of(permute) - cost_of(merged);
    if (saving <= 0 || plan_.collective_count_ - 1 + gathers > problem_.options.max_collectives - merged.collectives)
      return false;

    plan_.cost_ += cost_of(permute) - saving;
    plan_.collective_count_ += merged.collectives - 1;
    plan_.bytes_received_ += merged.bytes_received - exchange.bytes_received;
    reshard_plan::record& last = plan_.records_.back();
    last.kind = merged.kind;
    last.collectives = merged.collectives;
    last.bytes_received = merged.bytes_received;
    last.sender_count = static_cast<std::uint8_t>(merged.senders.size());
    last.receiver_count = static_cast<std::uint8_t>(merged.receivers.size());
    plan_.axes_.append(merged.senders);
    plan_.axes_.append(merged.receivers);
    in_target_order_ = true;
    return true;
  }

  constexpr void append(const reshard_step& step, std::int64_t bytes_after, reshard_plan::step_tables tables) {
    append(step, bytes_after);
    plan_.tables_.push_back(std::move(tables));
    plan_.records_.back().table_count = static_cast<std::uint8_t>(plan_.tables_.size());
  }

  constexpr void append(const reshard_step& step, std::int64_t bytes_after) {
    const std::int64_t peak = bytes_after > buffer_bytes_ ? bytes_after : buffer_bytes_;
    plan_.records_.push_back({.kind = step.kind,
                              .in_target_order = in_target_order_,
                              .first_axis = static_cast<std::int16_t>(plan_.axes_.size()),
                              .first_piece = static_cast<std::int16_t>(plan_.pieces_.size()),
                              .axis_count = static_cast<std::uint8_t>(step.axes.size()),
                              .sender_count = static_cast<std::uint8_t>(step.senders.size()),
                              .receiver_count = static_cast<std::uint8_t>(step.receivers.size()),
                              .split_count = static_cast<std::uint8_t>(step.split.size()),
                              .joined_count = static_cast<std::uint8_t>(step.joined.size()),
                              .has_only = step.only.has_value(),
                              .collectives = step.collectives,
                              .bytes_received = step.bytes_received,
                              .peak_bytes = peak});
    if (step.only) plan_.only_ = *step.only;
    plan_.axes_.append(step.axes);
    plan_.axes_.append(step.senders);
    plan_.axes_.append(step.receivers);
    plan_.pieces_.append(step.split);
    plan_.pieces_.append(step.joined);
    plan_.collective_count_ += step.collectives;
    plan_.bytes_received_ += step.bytes_received;
    plan_.cost_ += cost_of(step);
    if (peak > plan_.peak_bytes_) plan_.peak_bytes_ = peak;
    buffer_bytes_ = bytes_after;
    in_target_order_ = in_target_order_ || !step.receivers.empty();
  }

  [[nodiscard]] static constexpr cost::pattern pattern_of(reshard_step_kind kind) noexcept {
    switch (kind) {
      case reshard_step_kind::reduce_scatter: return cost::pattern::reduce_scatter;
      case reshard_step_kind::all_reduce: return cost::pattern::all_reduce;
      case reshard_step_kind::all_to_all: return cost::pattern::all_to_all;
      case reshard_step_kind::all_gather: return cost::pattern::all_gather;
      default: return cost::pattern::permute;
    }
  }

  [[nodiscard]] constexpr double cost_of(const reshard_step& step) const {
    if (step.collectives == 0) return 0;
    const cost::prices prices = problem_.options.prices();
    cost::transfer sent{.kind = pattern_of(step.kind),
                        .bytes = static_cast<double>(step.bytes_received),
                        .rounds = step.collectives,
                        .axes = step.axes,
                        .device_order = in_target_order_ ? problem_.target_order : problem_.source_order,
                        .only = step.only};
    if (step.senders.empty() || prices.is_uniform()) return prices.of(sent);
    short_axis_list moved = changed_axes(step.senders, step.receivers);
    for (const digit axis : step.axes) {
      if (independent_part(axis, moved) == axis) moved.push_back(axis);
    }
    // Overlaps, and devices in another order, may go anywhere.
    if (moved.empty() || step.kind == reshard_step_kind::send_overlaps || must_change_order())
      moved = {{problem_.from.device_count(), 1}};
    sent.axes = moved;
    return prices.of(sent);
  }

  reshard_plan& plan_;
  const reshard_problem& problem_;
  std::int64_t buffer_bytes_;
  bool in_target_order_ = false;
};

}  // namespace tessera::detail
