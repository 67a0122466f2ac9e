// The ops that replace a slice, written down apart from any IR, so that they can be priced and checked against what
// the IR can make before it is touched.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <tessera/match/specs.hpp>

namespace tessera::match::detail {

class recipe {
 public:
  /// 0 is the collective's input, and n the result of step n - 1.
  using value = int;
  static constexpr value input = 0;

  struct step {
    op operation;
    std::vector<value> operands;
    shape result;
  };

  explicit recipe(shape input_shape) : input_(std::move(input_shape)) {}

  /// The last gives the slice. Without any, the input does.
  [[nodiscard]] std::span<const step> steps() const noexcept { return steps_; }
  [[nodiscard]] const shape& shape_of(value made) const { return made == input ? input_ : steps_[made - 1].result; }

  value add(op operation, std::vector<value> operands, shape result) {
    steps_.push_back({std::move(operation), std::move(operands), std::move(result)});
    return static_cast<value>(steps_.size());
  }

  /// The same, for ir/term.hpp.
  value make(const op& operation, std::span<const value> operands, const shape& result) {
    return add(operation, {operands.begin(), operands.end()}, result);
  }

  /// It keeps the layout where it can, since a module that has layouts needs a collective's two to agree.
  [[nodiscard]] shape resized(value like, const extents& sizes) const {
    shape form = shape_of(like);
    if (form.rank() != sizes.size()) form.layout.reset();
    form.sizes = sizes;
    return form;
  }

  value reshape(value from, const extents& sizes) {
    return shape_of(from).sizes == sizes ? from : add(opcode::reshape, {from}, resized(from, sizes));
  }

  /// Reshapes to `view.sizes`, transposes, and reshapes to `sizes`.
  value rearrange(value from, const block_view& view, const extents& sizes) {
    dim_list moved;
    extents transposed;
    for (const int dim : view.order) {
      transposed.push_back(view.sizes[dim]);
      if (view.sizes[dim] != 1) moved.push_back(dim);
    }
    if (!std::ranges::is_sorted(moved)) {
      from = reshape(from, view.sizes);
      from = add(transpose_op{view.order}, {from}, resized(from, transposed));
    }
    return reshape(from, sizes);
  }

  value slice(value from, std::vector<slice_dim> region) {
    extents sizes;
    for (const slice_dim along : region) sizes.push_back(along.limit - along.start);
    return shape_of(from).sizes == sizes ? from : add(slice_op{std::move(region)}, {from}, resized(from, sizes));
  }

  /// Gives the last value the layout of `form`, on which a bitcast of it may depend.
  /// Requires: `last` is the last value, and differs from `form` at most in its layout.
  value lay_out(value last, const shape& form) {
    const bool agrees = shape_of(last) == form || (is_row_major(shape_of(last)) && is_row_major(form));
    // A reshape may have any layout, whatever its operand's.
    const bool is_free = last != input && steps_.back().operation.code() == opcode::reshape;
    if (!agrees && !is_free) return add(opcode::copy, {last}, form);
    if (last != input) steps_.back().result = form;
    return last;
  }

 private:
  static bool is_row_major(const shape& form) {
    return !form.layout || (form.layout->details.empty() &&
                            std::ranges::is_sorted(form.layout->minor_to_major, std::ranges::greater()));
  }

  shape input_;
  std::vector<step> steps_;
};

/// A reshape or bitcast between a collective and its slice.
struct view_op {
  opcode code{};
  shape from;
  shape to;
};

/// Any channel will do, since each gets a fresh one when the recipe is applied.
[[nodiscard]] inline std::optional<std::int64_t> channel_for(group_mode mode) {
  return mode == group_mode::across_replicas ? std::nullopt : std::optional<std::int64_t>(0);
}

[[nodiscard]] inline reduce_scatter_op scatter_like(const all_reduce_op& sum,
                                                    const std::optional<replica_groups>& reordered,
                                                    device_counts counts, int dim) {
  if (!reordered) return {sum.channel_id, sum.replica_groups, false, sum.use_global_device_ids, {dim}};
  // With one partition the devices are the replicas, so a program without channels needs none.
  const bool is_flattened = sum.channel_id || counts.partitions > 1;
  return {channel_for(is_flattened ? group_mode::flattened : group_mode::across_replicas),
          *reordered,
          false,
          is_flattened,
          {dim}};
}

/// `scatter` is along the one split dimension, or along the first if there are several.
inline recipe reduce_scatter_recipe(const shape& input, std::span<const view_op> views, const slice_split& split,
                                    const reduce_scatter_op& scatter, const shape& part) {
  recipe made(input);
  recipe::value value = recipe::input;
  for (const auto& [code, from, to] : views) {
    if (follows_layout(code)) value = made.lay_out(value, from);
    value = made.add(code, {value}, to);
  }
  value = made.slice(value, split.region);

  if (split.split_dims.size() > 1) {
    // Bring the blocks' numbers to the front, so that they lie one after another along the first dimension.
    block_view view;
    for (int dim = 0; dim < part.rank(); ++dim) {
      view.sizes.push_back(split.ways[dim]);
      view.sizes.push_back(part[dim]);
    }
    for (const int first : {0, 1}) {
      for (int dim = first; dim < view.sizes.size(); dim += 2) view.order.push_back(dim);
    }
    extents stacked = part.sizes;
    stacked[0] *= product(split.ways);
    value = made.rearrange(value, view, stacked);
  }
  made.lay_out(made.add(scatter, {value}, made.resized(value, part.sizes)), part);
  return made;
}

/// An all-gather's input, permuted if that is given, as the slice `part`.
inline recipe block_recipe(const shape& input, const permutation* permute, const block_view& view, const shape& part) {
  recipe made(input);
  recipe::value value = recipe::input;
  if (permute != nullptr)
    value = made.add(collective_permute_op{channel_for(permute->mode), permute->pairs}, {value}, input);
  made.lay_out(made.rearrange(value, view, part.sizes), part);
  return made;
}

}  // namespace tessera::match::detail
