// Writes a reshard plan into any IR that can append ops.
//
//   const reshard_plan plan = *plan_reshard({8, 8}, 4, rows, placement(4));
//   const auto whole = emit_reshard(writer, tile, element_type::f32, plan);
//
//   %whole = f32[8,8] all-gather(%tile), channel_id=1, replica_groups=[1,4]<=[4], dimensions={0}, ...
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include <tessera/ir/writer.hpp>
#include <tessera/reshard/plan.hpp>
#include <tessera/spmd/detail/step_layout.hpp>
#include <tessera/spmd/device_index.hpp>

namespace tessera {
namespace detail {

/// Follows one buffer through the steps of a plan.
template <op_writer Writer>
class reshard_emitter {
 public:
  using value = typename Writer::value;

  reshard_emitter(Writer& writer, value buffer, element_type type, const reshard_plan& plan, opcode combiner)
      : writer_(writer),
        buffer_(std::move(buffer)),
        shape_(array_shape(type, plan.source_tile_sizes())),
        plan_(plan),
        combiner_(combiner) {}

  value emit() && {
    extents sizes = plan_.source_tile_sizes();
    for (const reshard_step step : plan_.steps()) {
      emit_step(step, sizes);
      sizes = sizes_after(step, std::move(sizes));
    }
    reshape(plan_.target_tile_sizes());
    return std::move(buffer_);
  }

 private:
  // A step leaves its last reshape to the next, so that two never follow each other. Hence the buffer has the
  // elements of `sizes` in their order, but maybe another shape.
  void emit_step(const reshard_step& step, const extents& sizes) {
    switch (step.kind) {
      case reshard_step_kind::slice: slice(layout_of_slice(step, sizes)); break;
      case reshard_step_kind::all_reduce:
        combine(all_reduce_op{.channel_id = writer_.next_channel_id(),
                              .replica_groups = groups_of(step),
                              .use_global_device_ids = true},
                shape_.sizes);
        break;
      case reshard_step_kind::collective_permute:
        apply(collective_permute_op{.channel_id = writer_.next_channel_id(),
                                    .source_target_pairs = device_pairs::between(step.axes, step.target_axes)},
              shape_.sizes);
        break;
      case reshard_step_kind::reduce_scatter:
      case reshard_step_kind::all_to_all:
      case reshard_step_kind::all_gather: exchange_pieces(step, layout_of_collective(step, sizes)); break;
    }
  }

  void slice(const slice_layout& layout) {
    reshape(layout.view_sizes);
    std::int64_t last_start = 0;
    for (int dim = 0; dim < shape_.rank(); ++dim) {
      const std::int64_t start = layout.view_sizes[dim] - layout.window_sizes[dim];
      if (start > last_start) last_start = start;
    }
    std::vector<value> operands{buffer_};
    for (int dim = 0; dim < shape_.rank(); ++dim) {
      operands.push_back(emit_index_along(writer_, layout.axes[dim], plan_.device_count(), layout.window_sizes[dim],
                                          index_type_for(last_start)));
    }
    shape_.sizes = layout.window_sizes;
    buffer_ = writer_.make(dynamic_slice_op{.dynamic_slice_sizes = layout.window_sizes}, operands, shape_);
  }

  void exchange_pieces(const reshard_step& step, const collective_layout& layout) {
    transpose(layout.to_wire);
    reshape(layout.sent_sizes);
    const std::int64_t channel = writer_.next_channel_id();
    if (step.kind == reshard_step_kind::reduce_scatter) {
      combine(reduce_scatter_op{.channel_id = channel,
                                .replica_groups = groups_of(step),
                                .use_global_device_ids = true,
                                .dimensions = {layout.wire_dim}},
              layout.received_sizes);
    } else if (step.kind == reshard_step_kind::all_to_all) {
      apply(all_to_all_op{.channel_id = channel, .replica_groups = groups_of(step), .dimensions = {layout.wire_dim}},
            layout.received_sizes);
    } else {
      apply(all_gather_op{.channel_id = channel,
                          .replica_groups = groups_of(step),
                          .dimensions = {layout.wire_dim},
                          .use_global_device_ids = true},
            layout.received_sizes);
    }
    transpose(layout.from_wire);
  }

  [[nodiscard]] replica_groups groups_of(const reshard_step& step) const {
    return replica_groups::along(step.axes, plan_.device_count());
  }

  void transpose(const regrouping& way) {
    if (way.order.empty()) return;
    reshape(way.factors);
    extents sizes;
    for (const int factor : way.order) sizes.push_back(way.factors[factor]);
    apply(transpose_op{.dimensions = way.order}, sizes);
  }

  void reshape(const extents& sizes) {
    if (sizes != shape_.sizes) apply(opcode::reshape, sizes);
  }

  void apply(const op& operation, const extents& sizes) {
    shape_.sizes = sizes;
    buffer_ = writer_.make(operation, std::array{buffer_}, shape_);
  }

  void combine(const op& operation, const extents& sizes) {
    shape_.sizes = sizes;
    buffer_ = writer_.make_combining(operation, std::array{buffer_}, shape_, combiner_);
  }

  Writer& writer_;
  value buffer_;
  shape shape_;
  const reshard_plan& plan_;
  opcode combiner_;
};

}  // namespace detail

/// Appends the ops that turn this device's source tile into its target tile, and returns that. Partial results are
/// finished with `combiner`.
/// Requires: `tile` has the element type `type` and the sizes plan.source_tile_sizes().
template <op_writer Writer>
typename Writer::value emit_reshard(Writer& writer, typename Writer::value tile, element_type type,
                                    const reshard_plan& plan, opcode combiner = opcode::add) {
  return detail::reshard_emitter<Writer>(writer, std::move(tile), type, plan, combiner).emit();
}

}  // namespace tessera
