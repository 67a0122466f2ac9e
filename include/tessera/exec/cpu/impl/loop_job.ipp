// Runs a fused loop in blocks of rows x columns.
//
// The columns are the innermost dimension. The rows are the next, unless an input is transposed: then they are the
// dimension along which that input is contiguous, and the block is nearly square, so that whole cache lines are used.
// An array in which a block is contiguous is read or written in place; others go through a register.
//
// A task owns a range of blocks along the kept dimensions, and walks the reduced ones in order. So no two tasks share
// a total, and the order of a sum is fixed.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include <tessera/exec/cpu/detail/job.hpp>
#include <tessera/exec/cpu/detail/lane_program.hpp>
#include <tessera/runtime/detail/strides.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::cpu::detail::loops {

inline constexpr std::int64_t transposed_rows = 16;

inline void fill_positions(void* block, std::int64_t first, const block_layout& layout) {
  auto* next = static_cast<std::int64_t*>(block);
  for (int row = 0; row < layout.rows; ++row) {
    for (int column = 0; column < layout.columns; ++column) {
      *next++ = first + (row * layout.row_stride) + (column * layout.column_stride);
    }
  }
}

/// How the loop is cut into blocks.
struct blocking {
  struct axis {
    int dim;
    std::int64_t step;  ///< Indices in a block.
    std::int64_t blocks;
  };

  std::optional<int> row_dim;
  int column_dim;
  std::int64_t rows = 1;
  std::int64_t columns;
  small_vector<axis, 6> axes;  ///< Outermost first, and the kept before the reduced.
  std::int64_t kept_blocks = 1;
  std::int64_t reduced_blocks = 1;

  blocking(const exec::step& step, const exec::loop& work) : column_dim(work.sizes.size() - 1) {
    const extents& sizes = work.sizes;
    std::int64_t max_columns = block_lanes;
    if (column_dim > 0) row_dim = column_dim - 1;
    for (const exec::array_ref& input : step.inputs) {
      const int contiguous = input.strides.index_of(1);
      if (contiguous >= column_dim || std::abs(input.strides.back()) <= 1) continue;
      row_dim = contiguous;
      max_columns = block_lanes / std::min(transposed_rows, sizes[contiguous]);
    }
    columns = std::min(sizes.back(), max_columns);
    if (row_dim) rows = std::min(sizes[*row_dim], block_lanes / columns);

    for (const bool reduced : {false, true}) {
      for (int dim = 0; dim < sizes.size(); ++dim) {
        if (reduced != (work.combiner && step.outputs[0].strides[dim] == 0)) continue;
        const std::int64_t indices = dim == column_dim ? columns : (dim == row_dim ? rows : 1);
        axes.push_back({dim, indices, ceil_div(sizes[dim], indices)});
        (reduced ? reduced_blocks : kept_blocks) *= axes.back().blocks;
      }
    }
  }
};

/// An array as the blocks meet it.
struct stream {
  const exec::array_ref* ref;  ///< Null for an iota, whose elements are their own offsets.
  extents strides;
  std::int64_t row_stride;
  std::int64_t column_stride;
  int width;
  bool in_place;  ///< Each block is contiguous in it.
  block_kernel move;
};

class runner {
 public:
  runner(const exec::step& step, const exec::loop& work, lane_program program, const vector_kernels& kernels)
      : sizes_(work.sizes), cut_(step, work), program_(std::move(program)) {
    for (const exec::array_ref& ref : step.inputs) {
      inputs_.push_back(stream_of(&ref, ref.strides, kernels.gather(byte_width(ref.type))));
    }
    if (program_.iota_parameter()) {
      inputs_.push_back(stream_of(nullptr, tessera::detail::row_major_strides(sizes_), nullptr));
    }
    for (const exec::array_ref& ref : step.outputs) {
      outputs_.push_back(stream_of(&ref, ref.strides, kernels.scatter(byte_width(ref.type))));
    }
    if (work.combiner) {
      outputs_[0].in_place = false;
      outputs_[0].move = kernels.accumulate(*work.combiner, step.outputs[0].type);
    }
    kept_per_task_ = ceil_div(task_elements, cut_.reduced_blocks * cut_.rows * cut_.columns);
  }

  [[nodiscard]] std::int64_t task_count() const { return ceil_div(cut_.kept_blocks, kept_per_task_); }

  /// The registers, then the block's index, then two addresses for each stream: its start, and that of the block.
  [[nodiscard]] std::size_t scratch_bytes() const {
    return program_.scratch_bytes() + (sizeof(std::int64_t) * static_cast<std::size_t>(sizes_.size())) +
           (2 * sizeof(std::byte*) * (inputs_.size() + outputs_.size()));
  }

  result<void> operator()(const task& work) const {
    const lane_program::session lanes(program_, work.scratch, static_cast<int>(cut_.rows * cut_.columns));
    auto* const index = reinterpret_cast<std::int64_t*>(work.scratch + program_.scratch_bytes());
    auto* const input_starts = reinterpret_cast<std::byte**>(index + sizes_.size());
    std::byte** const output_starts = input_starts + inputs_.size();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].ref != nullptr) input_starts[i] = work.address(*inputs_[i].ref);
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) output_starts[i] = work.address(*outputs_[i].ref);

    const std::int64_t first = work.number * kept_per_task_;
    std::int64_t position = first * cut_.reduced_blocks;
    for (int level = cut_.axes.size(); level-- > 0; position /= cut_.axes[level].blocks) {
      index[cut_.axes[level].dim] = position % cut_.axes[level].blocks * cut_.axes[level].step;
    }
    for (auto rest = std::min(kept_per_task_, cut_.kept_blocks - first) * cut_.reduced_blocks; rest > 0; --rest) {
      run_block(lanes, index, input_starts, output_starts);
      for (int level = cut_.axes.size(); level-- > 0;) {
        const blocking::axis& along = cut_.axes[level];
        index[along.dim] += along.step;
        if (index[along.dim] < sizes_[along.dim]) break;
        index[along.dim] = 0;
      }
    }
    return {};
  }

 private:
  stream stream_of(const exec::array_ref* ref, const extents& strides, block_kernel move) const {
    const std::int64_t row_stride = cut_.row_dim ? strides[*cut_.row_dim] : 0;
    const bool rows_adjoin = cut_.rows == 1 || (row_stride == cut_.columns && cut_.columns == sizes_.back());
    const bool in_place = ref != nullptr && rows_adjoin && (strides.back() == 1 || sizes_.back() == 1);
    return {ref, strides, row_stride, strides.back(), ref != nullptr ? byte_width(ref->type) : 0, in_place, move};
  }

  void run_block(const lane_program::session& lanes, const std::int64_t* index, std::byte* const* input_starts,
                 std::byte** output_starts) const {
    const auto columns = static_cast<int>(std::min(cut_.columns, sizes_.back() - index[cut_.column_dim]));
    const auto rows =
        static_cast<int>(cut_.row_dim ? std::min(cut_.rows, sizes_[*cut_.row_dim] - index[*cut_.row_dim]) : 1);
    const auto offset_in = [index](const stream& array) {
      return std::inner_product(array.strides.begin(), array.strides.end(), index, std::int64_t{0});
    };
    const auto layout_in = [rows, columns](const stream& array) {
      return block_layout{rows, columns, array.row_stride, array.column_stride};
    };

    // An input that an output lies on is copied first, since an op may read it after another has written there.
    const auto is_overwritten = [outputs = std::span(output_starts, outputs_.size())](const std::byte* start) {
      return std::ranges::find(outputs, start) != outputs.end();
    };

    for (int i = 0; i < std::ssize(inputs_); ++i) {
      const stream& input = inputs_[i];
      if (input.ref == nullptr) {
        fill_positions(lanes.parameter(i), offset_in(input), layout_in(input));
      } else if (std::byte* const block = input_starts[i] + (offset_in(input) * input.width);
                 input.in_place && !is_overwritten(input_starts[i])) {
        lanes.bind_parameter(i, block);
      } else {
        input.move(lanes.parameter(i), block, layout_in(input));
      }
    }
    std::byte** const blocks = output_starts + outputs_.size();
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      blocks[i] = output_starts[i] + (offset_in(outputs_[i]) * outputs_[i].width);
      if (outputs_[i].in_place) lanes.offer_result(i, blocks[i]);
    }
    lanes.run(rows * columns);
    for (int i = 0; i < std::ssize(outputs_); ++i) {
      if (lanes.result_lanes(i) != blocks[i])
        outputs_[i].move(blocks[i], lanes.result_lanes(i), layout_in(outputs_[i]));
    }
  }

  extents sizes_;
  blocking cut_;
  lane_program program_;
  std::vector<stream> inputs_;
  std::vector<stream> outputs_;
  std::int64_t kept_per_task_;
};

}  // namespace tessera::cpu::detail::loops

namespace tessera::cpu::detail {

result<job> loop_job(const exec::step& step, const vector_kernels& kernels) {
  const auto& work = std::get<exec::loop>(step.work);
  TESSERA_TRY_ASSIGN(lane_program program, lane_program::compile(work.body, kernels));
  loops::runner run(step, work, std::move(program), kernels);
  return job{run.task_count(), run.scratch_bytes(), std::move(run)};
}

}  // namespace tessera::cpu::detail
