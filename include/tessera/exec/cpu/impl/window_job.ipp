// Windows with any function. The lanes are a block of consecutive windows, which go through their taps together; those
// whose tap falls on padding or a hole sit that round out.
#include <algorithm>
#include <array>
#include <utility>

#include <tessera/exec/cpu/detail/job.hpp>
#include <tessera/exec/cpu/detail/lane_program.hpp>
#include <tessera/exec/cpu/detail/picking.hpp>
#include <tessera/exec/detail/windows.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::cpu::detail::windows {

/// The windows of a block whose tap falls on an element, and those elements, both by row-major position.
struct hits {
  std::array<std::int64_t, block_lanes> windows;
  std::array<std::int64_t, block_lanes> elements;
  int count = 0;

  void add(std::int64_t window, std::int64_t element) {
    windows[count] = window;
    elements[count++] = element;
  }

  /// Keeps those for which test(window, element) holds.
  template <class Test>
  void keep(const Test& test) {
    const int before = std::exchange(count, 0);
    for (int i = 0; i < before; ++i) {
      if (test(windows[i], elements[i])) add(windows[i], elements[i]);
    }
  }

  [[nodiscard]] std::span<const std::int64_t> of_windows() const { return std::span(windows).first(count); }
  [[nodiscard]] std::span<const std::int64_t> of_elements() const { return std::span(elements).first(count); }
};

class slider {
 public:
  /// `counts` has the number of windows along each dimension of `sizes`.
  static result<slider> of(const exec::step& step, const extents& sizes, const extents& counts) {
    slider made;
    const std::vector<window_dim>& window = std::get<exec::kernel>(step.work).operation.as<reduce_window_op>().window;
    for (int dim = 0; dim < sizes.size(); ++dim) {
      const auto taps = checked_multiply(made.taps_, window[dim].size);
      if (!taps) return unsupported("the window of %", step.origin.name, " has more than 2^63 elements");
      made.taps_ = *taps;
      made.axes_.push_back({window[dim], sizes[dim], counts[dim]});
    }
    // Trailing pointwise dimensions make runs of windows that hit or miss together.
    for (; !made.axes_.empty() && exec::detail::is_pointwise(made.axes_.back().along); made.axes_.pop_back()) {
      made.run_ *= made.axes_.back().size;
    }
    return made;
  }

  [[nodiscard]] std::int64_t taps() const { return taps_; }

  /// How many consecutive windows may share elements, from a multiple of this on.
  [[nodiscard]] std::int64_t overlapping_windows() const {
    std::int64_t count = run_;
    const auto pointwise = [](const axis& next) { return exec::detail::is_pointwise(next.along); };
    for (auto next = std::ranges::find_if_not(axes_, pointwise); next != axes_.end(); ++next) count *= next->count;
    return count;
  }

  void find(std::int64_t tap, std::int64_t first, std::int64_t end, hits& found) const {
    std::array<std::int64_t, max_rank> taps{};
    std::array<std::int64_t, max_rank> index{};
    std::int64_t rest = first / run_;
    for (auto dim = axes_.size(); dim-- > 0; tap /= axes_[dim].along.size, rest /= axes_[dim].count) {
      taps[dim] = tap % axes_[dim].along.size;
      index[dim] = rest % axes_[dim].count;
    }
    found.count = 0;
    for (std::int64_t start = first - (first % run_); start < end; start += run_) {
      if (const std::optional<std::int64_t> element = element_under(index.data(), taps.data())) {
        for (std::int64_t window = std::max(start, first); window < std::min(start + run_, end); ++window) {
          found.add(window, (*element * run_) + (window - start));
        }
      }
      for (auto dim = axes_.size(); dim-- > 0; index[dim] = 0) {
        if (++index[dim] < axes_[dim].count) break;
      }
    }
  }

 private:
  struct axis {
    window_dim along;
    std::int64_t size;
    std::int64_t count;
  };

  [[nodiscard]] std::optional<std::int64_t> element_under(const std::int64_t* index, const std::int64_t* taps) const {
    std::int64_t element = 0;
    for (const axis& next : axes_) {
      const std::optional<std::int64_t> under = exec::detail::index_under(next.along, next.size, *index++, *taps++);
      if (!under) return std::nullopt;
      element = (element * next.size) + *under;
    }
    return element;
  }

  std::vector<axis> axes_;
  std::int64_t run_ = 1;
  std::int64_t taps_ = 1;
};

inline job running_totals_job(const exec::step& step, lane_program program) {
  const std::int64_t columns = step.inputs[0].sizes[1];
  const std::size_t scratch_bytes = program.scratch_bytes();
  auto run = [&step, columns, program = std::move(program)](const task& work) -> result<void> {
    const auto arity = static_cast<int>(step.inputs.size());
    const std::int64_t first = work.number * block_lanes;
    const auto count = static_cast<int>(std::min<std::int64_t>(block_lanes, columns - first));
    const lane_program::session lanes(program, work.scratch, count);
    const auto block = [&](const exec::array_ref& ref, std::int64_t row) {
      return work.address(ref) + (((row * columns) + first) * byte_width(ref.type));
    };
    for (std::int64_t row = 0; row < step.inputs[0].sizes[0]; ++row) {
      for (int i = 0; i < arity; ++i) {
        lanes.bind_parameter(i, block(step.outputs[i], row));
        lanes.bind_parameter(arity + i, block(step.inputs[i], row));
      }
      lanes.run(count);
      for (int i = 0; i < arity; ++i) {
        const exec::array_ref& totals = step.outputs[i];
        std::copy_n(lanes.result_lanes(i), count * byte_width(totals.type), block(totals, row + 1));
      }
    }
    return {};
  };
  return {ceil_div<std::int64_t>(columns, block_lanes), scratch_bytes, std::move(run)};
}

struct scatterer {
  const exec::step& step;
  slider slide;
  lane_program select;
  lane_program scatter;
  std::int64_t per_task;

  result<void> operator()(const task& work) const {
    const std::int64_t end = std::min(step.inputs[1].element_count(), (work.number + 1) * per_task);
    for (std::int64_t first = work.number * per_task; first < end; first += block_lanes) {
      run_block(work, first, std::min(first + block_lanes, end));
    }
    return {};
  }

  void run_block(const task& work, std::int64_t first, std::int64_t end) const {
    const int width = byte_width(step.outputs[0].type);
    const std::byte* const operand = work.address(step.inputs[0]);
    std::array<std::optional<std::int64_t>, block_lanes> chosen;
    hits found;
    hits held;
    const lane_program::session selecting(select, work.scratch, static_cast<int>(end - first));
    for (std::int64_t tap = 0; tap < slide.taps(); ++tap) {
      slide.find(tap, first, end, found);
      held.count = 0;
      found.keep([&](std::int64_t window, std::int64_t element) {
        std::optional<std::int64_t>& choice = chosen[window - first];
        const bool contested = choice.has_value();
        if (contested) held.add(window, *choice);
        choice = choice.value_or(element);
        return contested;
      });
      pick(selecting.parameter(0), operand, held.of_elements(), width);
      pick(selecting.parameter(1), operand, found.of_elements(), width);
      selecting.run(found.count);
      const std::byte* const keeps = selecting.result_lanes(0);
      for (int i = 0; i < found.count; ++i) {
        chosen[found.windows[i] - first] = keeps[i] == std::byte{0} ? found.elements[i] : held.elements[i];
      }
    }

    // Windows that chose the same tap chose different elements. Of those that chose the same element, the earlier one
    // did so with the later tap, so this order is that of the windows.
    std::byte* const totals = work.address(step.outputs[0]);
    const lane_program::session scattering(scatter, work.scratch, static_cast<int>(end - first));
    for (std::int64_t tap = slide.taps(); tap-- > 0;) {
      slide.find(tap, first, end, found);
      found.keep([&](std::int64_t window, std::int64_t element) { return chosen[window - first] == element; });
      pick(scattering.parameter(0), totals, found.of_elements(), width);
      pick(scattering.parameter(1), work.address(step.inputs[1]), found.of_windows(), width);
      scattering.run(found.count);
      place(totals, scattering.result_lanes(0), found.of_elements(), width);
    }
  }
};

}  // namespace tessera::cpu::detail::windows

namespace tessera::cpu::detail {

result<job> reduce_window_job(const exec::step& step, const vector_kernels& kernels) {
  const auto& reduction = std::get<exec::kernel>(step.work);
  TESSERA_TRY_ASSIGN(lane_program program, lane_program::compile(reduction.callees[0], kernels));
  if (reduction.operation.as<reduce_window_op>().window.empty() && step.inputs[0].rank() == 2) {
    return windows::running_totals_job(step, std::move(program));
  }
  TESSERA_TRY_ASSIGN(windows::slider slide, windows::slider::of(step, step.inputs[0].sizes, step.outputs[0].sizes));
  const std::int64_t count = step.outputs[0].element_count();
  const std::size_t scratch_bytes = program.scratch_bytes();

  auto run = [&step, count, slide = std::move(slide), program = std::move(program)](const task& work) -> result<void> {
    const auto arity = static_cast<int>(step.inputs.size());
    const auto width = [&](int i) { return byte_width(step.outputs[i].type); };
    const std::int64_t first = work.number * block_lanes;
    const std::int64_t end = std::min(first + block_lanes, count);
    const lane_program::session lanes(program, work.scratch, static_cast<int>(end - first));
    windows::hits found;
    for (std::int64_t tap = 0; tap < slide.taps(); ++tap) {
      slide.find(tap, first, end, found);
      for (int i = 0; i < arity; ++i) {
        pick(lanes.parameter(i), work.address(step.outputs[i]), found.of_windows(), width(i));
        pick(lanes.parameter(arity + i), work.address(step.inputs[i]), found.of_elements(), width(i));
      }
      lanes.run(found.count);
      for (int i = 0; i < arity; ++i) {
        place(work.address(step.outputs[i]), lanes.result_lanes(i), found.of_windows(), width(i));
      }
    }
    return {};
  };
  return job{ceil_div<std::int64_t>(count, block_lanes), scratch_bytes, std::move(run)};
}

result<job> select_and_scatter_job(const exec::step& step, const vector_kernels& kernels) {
  const std::vector<exec::scalar_function>& callees = std::get<exec::kernel>(step.work).callees;
  TESSERA_TRY_ASSIGN(lane_program select, lane_program::compile(callees[0], kernels));
  TESSERA_TRY_ASSIGN(lane_program scatter, lane_program::compile(callees[1], kernels));
  TESSERA_TRY_ASSIGN(windows::slider slide, windows::slider::of(step, step.inputs[0].sizes, step.inputs[1].sizes));
  const std::int64_t per_task = ceil_div(task_elements, slide.overlapping_windows()) * slide.overlapping_windows();
  const std::size_t scratch_bytes = std::max(select.scratch_bytes(), scatter.scratch_bytes());
  return job{ceil_div(step.inputs[1].element_count(), per_task), scratch_bytes,
             windows::scatterer{step, std::move(slide), std::move(select), std::move(scatter), per_task}};
}

}  // namespace tessera::cpu::detail
