// Convolutions, a tile of output positions at a time. For f32, the input under each window is copied into a row of a
// matrix that stays in the cache, and oneDNN multiplies that by the weights. Other types and thin groups, as in a
// depthwise convolution, are summed directly.
#include <algorithm>
#include <array>
#include <complex>

#include <tessera/exec/cpu/detail/job.hpp>
#include <tessera/exec/cpu/detail/matrix.hpp>
#include <tessera/exec/detail/windows.hpp>
#include <tessera/exec/scalar_semantics.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::cpu::detail::convolutions {

inline constexpr std::int64_t patch_floats = 1 << 17;
inline constexpr std::int64_t max_patch_depth = 1 << 20;
inline constexpr std::int64_t min_weights_per_tap = 8;  // Of a group, to be worth a matrix product.

struct geometry {
  const exec::step& step;
  const convolution_op& conv = std::get<exec::kernel>(step.work).operation.as<convolution_op>();
  const exec::array_ref& input = step.inputs[0];
  const exec::array_ref& weights = step.inputs[1];
  const exec::array_ref& output = step.outputs[0];
  std::int64_t groups = conv.feature_group_count;
  std::int64_t features = output.sizes.back();
  std::int64_t positions = output.element_count() / features;
  std::int64_t group_inputs = input.sizes.back() / groups;
  std::int64_t group_outputs = features / groups;
  std::int64_t depth = weights.element_count() / features;

  /// Calls visit(tap, pixel) for each tap of an output position that falls on the input. Both count in row-major
  /// order, without the features.
  template <class Visit>
  void for_each_tap(std::int64_t position, const Visit& visit) const {
    std::array<std::int64_t, max_rank> index;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled as needed.
    for (auto dim = conv.window.size(); dim-- > 0; position /= output.sizes[dim + 1]) {
      index[dim] = position % output.sizes[dim + 1];
    }
    descend(index.data(), 0, 0, position, visit);
  }

 private:
  template <class Visit>
  void descend(const std::int64_t* index, std::size_t dim, std::int64_t tap, std::int64_t pixel,
               const Visit& visit) const {
    if (dim == conv.window.size()) return visit(tap, pixel);
    const window_dim& along = conv.window[dim];
    const std::int64_t size = input.sizes[dim + 1];
    for (std::int64_t next = 0; next < along.size; ++next) {
      if (const auto under = exec::detail::index_under(along, size, index[dim], next)) {
        descend(index, dim + 1, (tap * along.size) + next, (pixel * size) + *under, visit);
      }
    }
  }
};

template <class T>
void add_tap(const geometry& form, const T* pixel, const T* weights, T* totals) {
  const auto multiply_add = [](T& total, T a, T b) {
    using exec::scalar::evaluate;
    total = evaluate<opcode::add>(total, evaluate<opcode::multiply>(a, b, 0), 0);
  };
  const std::int64_t features = form.features;
  const std::int64_t outputs = form.group_outputs;
  if (form.group_inputs == 1 && outputs == 1) {
    for (std::int64_t i = 0; i < features; ++i) multiply_add(totals[i], pixel[i], weights[i]);
    return;
  }
  for (std::int64_t first = 0; first < features; first += outputs) {
    for (std::int64_t channel = 0; channel < form.group_inputs; ++channel) {
      const T factor = *pixel++;
      const T* const row = weights + (channel * features);
      for (std::int64_t i = first; i < first + outputs; ++i) multiply_add(totals[i], factor, row[i]);
    }
  }
}

template <class T>
job direct_job(const geometry& form) {
  const std::int64_t per_task = ceil_div(products::task_multiplies, form.weights.element_count());
  const auto run = [form, per_task](const task& work) -> result<void> {
    const auto* const input = reinterpret_cast<const T*>(work.address(form.input));
    const auto* const weights = reinterpret_cast<const T*>(work.address(form.weights));
    const std::int64_t end = std::min(form.positions, (work.number + 1) * per_task);
    for (std::int64_t position = work.number * per_task; position < end; ++position) {
      T* const totals = reinterpret_cast<T*>(work.address(form.output)) + (position * form.features);
      std::fill_n(totals, form.features, T());
      form.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
        add_tap(form, input + (pixel * form.input.sizes.back()), weights + (tap * form.group_inputs * form.features),
                totals);
      });
    }
    return {};
  };
  return {ceil_div(form.positions, per_task), 0, run};
}

inline job patches_job(const geometry& form) {
  using matrix = products::matrix<float>;
  const std::int64_t tile_rows =
      std::min(form.positions, std::clamp(patch_floats / form.depth, products::min_tile_rows, products::max_tile_rows));
  const auto run = [form, tile_rows](const task& work) -> result<void> {
    const auto floats = [&](const exec::array_ref& ref) { return reinterpret_cast<float*>(work.address(ref)); };
    const std::int64_t group = work.number % form.groups;
    const std::int64_t first = work.number / form.groups * tile_rows;
    const matrix patches{reinterpret_cast<float*>(work.scratch + products::tile_scratch_bytes),
                         std::min(tile_rows, form.positions - first), form.depth, form.depth, 1};
    const float* const input = floats(form.input) + (group * form.group_inputs);
    for (std::int64_t row = 0; row < patches.rows; ++row) {
      float* const patch = &patches.at(row, 0);
      float* filled = patch;
      form.for_each_tap(first + row, [&](std::int64_t tap, std::int64_t pixel) {
        float* const place = patch + (tap * form.group_inputs);
        std::fill(filled, place, 0.0F);
        filled = std::copy_n(input + (pixel * form.input.sizes.back()), form.group_inputs, place);
      });
      std::fill(filled, patch + form.depth, 0.0F);
    }
    const std::int64_t skipped = group * form.group_outputs;
    const matrix weights{floats(form.weights) + skipped, form.depth, form.group_outputs, form.features, 1};
    const matrix output{floats(form.output) + skipped, form.positions, form.group_outputs, form.features, 1};
    for (std::int64_t column = 0; column < form.group_outputs; column += products::tile_columns) {
      if (!products::multiply_tile(patches, weights.part(0, form.depth, column, products::tile_columns),
                                   output.part(first, tile_rows, column, products::tile_columns), work.scratch)) {
        return unsupported("oneDNN failed to multiply the matrices of %", form.step.origin.name);
      }
    }
    return {};
  };
  return {ceil_div(form.positions, tile_rows) * form.groups,
          products::tile_scratch_bytes + (static_cast<std::size_t>(tile_rows * form.depth) * sizeof(float)), run};
}

}  // namespace tessera::cpu::detail::convolutions

namespace tessera::cpu::detail {

result<job> convolution_job(const exec::step& step) {
  using namespace convolutions;
  const geometry form{step};
  if (form.output.type == element_type::f32 && form.group_inputs * form.group_outputs >= min_weights_per_tap &&
      form.depth <= max_patch_depth) {
    return patches_job(form);
  }
  return products::with_product_type(form.output.type, [&]<class T>(T /*zero*/) { return direct_job<T>(form); });
}

}  // namespace tessera::cpu::detail
