// A convolution on tiles. Along a spatial dimension, the input is split either with the result, whose tiles then need
// the input under their windows, or with the kernel, whose tiles give partial sums from the input that they pass over.
//
//   input |0 1 2 3|4 5 6 7|, size=3 pad=1_1      the second device convolves 3 4 5 6 7 and a zero, without padding

#include <array>
#include <limits>
#include <utility>

#include <tessera/ir/detail/rules/window.hpp>
#include <tessera/spmd/detail/halo/window_halo.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace convolution_impl {

/// Shrinks the window to one tile of the kernel, and says what each tile passes over on its way to all `positions`.
/// No tile may get just anything, since its zeros would not cancel a NaN.
inline tile_intervals split_kernel_window(window_dim& window, std::int64_t positions, int tile_count) {
  const std::int64_t whole_size = std::exchange(window.size, ceil_div(window.size, tile_count));
  const std::int64_t step = window.size * window.window_dilation;
  const std::int64_t first_tap = window.reversed ? whole_size - window.size : 0;
  return {.first = (first_tap * window.window_dilation) - window.padding_low,
          .step = window.reversed ? -step : step,
          .length = covered_length(window, positions)};
}

/// Zeros that pad a kernel would pass over real input, and turn an infinity there into NaN.
inline strategy without_padded_taps(chooser& choices, const node& at, strategy chosen) {
  const graph& flat = choices.flat;
  const shape& kernel = flat.type_of(flat.operands(at)[1]);
  const dim_list& spatial = flat.op_of(at).as<convolution_op>().dim_labels.kernel_spatial;
  for (const auto [dim, factor] : flat.rule_of(at).entries(1)) {
    const bool is_padded =
        spatial.contains(dim) && kernel[dim] % flat.placements[chosen.assignment].tile_count(factor) != 0;
    if (is_padded && !is_integer(kernel.type)) chosen = choices.strategies.without_factor(at, chosen, factor);
  }
  return chosen;
}

/// What the windows cover along the spatial dimensions that the strategy splits. `conv` is the node's op, whose windows
/// shrink with the kernel's tiles.
inline small_vector<window_input, 3> inputs_of(const chooser& choices, const node& at, const strategy& way,
                                               convolution_op& conv) {
  const graph& flat = choices.flat;
  const auto places = way.places;
  const convolution_dims& labels = conv.dim_labels;
  small_vector<window_input, 3> halos;
  for (std::size_t spatial = 0; spatial < conv.window.size(); ++spatial) {
    window_dim& window = conv.window[spatial];
    const int dim = labels.input_spatial[spatial];
    const int count = flat.placements[places[0]].tile_count(dim);
    if (count == 1 || rules::is_pointwise(window)) continue;
    const std::int64_t positions = flat.type_of(flat.results(at)[0])[labels.output_spatial[spatial]];
    const bool splits_kernel = flat.placements[places[1]].tile_count(labels.kernel_spatial[spatial]) > 1;
    halos.push_back(
        {dim,
         splits_kernel ? split_kernel_window(window, positions, count) : covered_by_tiles(window, positions, count),
         &window});
  }
  return halos;
}

inline double price_halos(chooser& choices, const node& at, const strategy& way) {
  convolution_op conv = choices.flat.op_of(at).as<convolution_op>();
  return cost_of_halos(choices, choices.flat.operands(at)[0], way.places[0], inputs_of(choices, at, way, conv));
}

inline strategy choose(chooser& choices, const node& at) {
  return without_padded_taps(choices, at, choose_strategy(choices, at, price_halos));
}

}  // namespace convolution_impl

forecast forecasts::convolution() noexcept {
  using namespace convolution_impl;
  return {[](chooser& choices, const node& at) {
            const strategy way = choose(choices, at);
            convolution_op conv = choices.flat.op_of(at).as<convolution_op>();
            const bool follows =
                takes_halos(choices, choices.flat.operands(at)[0], way.places[0], inputs_of(choices, at, way, conv));
            return follows ? std::optional(way) : std::nullopt;
          },
          [](chooser& choices, const node& at, const strategy& way) {
            if (without_padded_taps(choices, at, way) != way) return std::numeric_limits<double>::infinity();
            convolution_op conv = choices.flat.op_of(at).as<convolution_op>();
            return cost_of_exchange(choices, choices.flat.operands(at)[0], way.places[0],
                                    inputs_of(choices, at, way, conv));
          }};
}

void lower_convolution(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const strategy chosen = convolution_impl::choose(context.choices, at);
  const auto places = chosen.places;
  const auto tensors = flat.tensors(at);
  const auto zero_padded = [&](term padded, int operand, int dim) {
    return mask_padding(padded, split_of(flat, tensors[operand], places[operand], dim), real_like(padded, 0));
  };

  convolution_op conv = flat.op_of(at).as<convolution_op>();
  const convolution_dims& labels = conv.dim_labels;
  term kernel = context.tile_of(tensors[1], places[1]);
  for (const int dim : labels.kernel_spatial) {
    if (flat.placements[places[1]].tile_count(dim) > 1) kernel = zero_padded(kernel, 1, dim);
  }
  const small_vector<window_input, 3> halos = convolution_impl::inputs_of(context.choices, at, chosen, conv);
  term input = halos.empty() ? context.tile_of(tensors[0], places[0])
                             : tile_with_halos(context, tensors[0], places[0], halos,
                                               writer.zeros(flat.type_of(tensors[0]).type));
  if (flat.placements[places[1]].tile_count(labels.kernel_input_feature) > 1) {
    input = zero_padded(input, 0, labels.input_feature);
    kernel = zero_padded(kernel, 1, labels.kernel_input_feature);
  }

  // The groups are the rule's first factor.
  std::int64_t& groups = conv.batch_group_count > 1 ? conv.batch_group_count : conv.feature_group_count;
  groups = ceil_div(groups, flat.placements[chosen.assignment].tile_count(0));
  const shape result = result_tile_shape(context, at, chosen);
  const term made = writer.restate_as(conv, at.source, std::array{input.id, kernel.id}, result);
  define_results(context, at, chosen, made, flat.rule_of(at).combiner());
}

}  // namespace tessera::detail
