#include <cstddef>
#include <cstdint>
#include <span>

#include <tessera/sharding/detail/axis_sets.hpp>
#include <tessera/spmd/detail/emit/step_layout.hpp>

namespace tessera::detail::step_layout_impl {

/// Every digit of the buffers before and after a step, numbered in the order of the index.
class factor_table {
 public:
  factor_table(const reshard_step& step, const extents& sizes)
      : split_(static_cast<int>(step.split.size()), 0), joined_(static_cast<int>(step.joined.size()), 0) {
    const extents after = sizes_after(step, sizes);
    for (int dim = 0; dim < sizes.size(); ++dim) {
      if (after[dim] > sizes[dim]) {
        add_dim(dim, after[dim], step.joined, joined_);
      } else {
        add_dim(dim, sizes[dim], step.split, split_);
      }
    }
    anchor_ = split_.empty() ? joined_.front() : split_.front();
  }

  [[nodiscard]] dim_list before_step() const { return all_but(joined_); }
  [[nodiscard]] dim_list after_step() const { return all_but(split_); }
  [[nodiscard]] dim_list as_sent() const { return on_wire(split_); }
  [[nodiscard]] dim_list as_received() const { return on_wire(joined_); }

  /// Sets the sizes of one piece, with a dimension that starts at the anchor, and returns that dimension.
  int piece_sizes(int rank, extents& sizes) const {
    sizes = extents(rank, 1);
    const int anchor_dim = dims_[anchor_];
    std::int64_t ahead = 1;
    for (int factor = 0; factor < sizes_.size(); ++factor) {
      if (is_piece_digit(factor)) continue;
      (dims_[factor] == anchor_dim && factor < anchor_ ? ahead : sizes[dims_[factor]]) *= sizes_[factor];
    }
    if (ahead == 1) return anchor_dim;
    sizes.insert_at(anchor_dim, ahead);
    return anchor_dim + 1;
  }

  [[nodiscard]] regrouping regroup(const dim_list& from, const dim_list& to) const {
    regrouping way;
    if (from == to) return way;
    for (const int factor : from) way.factors.push_back(sizes_[factor]);
    for (const int factor : to) way.order.push_back(from.index_of(factor));
    return way;
  }

 private:
  void add_dim(int dim, std::int64_t size, std::span<const buffer_digit> pieces, dim_list& factor_of_piece) {
    for (std::int64_t done = 1; done < size;) {
      std::size_t next = pieces.size();
      std::int64_t start = size;
      for (std::size_t index = 0; index < pieces.size(); ++index) {
        if (pieces[index].dim != dim || pieces[index].before < done || pieces[index].before >= start) continue;
        next = index;
        start = pieces[index].before;
      }
      if (start == done) factor_of_piece[next] = sizes_.size();
      sizes_.push_back(start == done ? pieces[next].size : start / done);
      dims_.push_back(dim);
      done *= sizes_.back();
    }
  }

  [[nodiscard]] bool is_piece_digit(int factor) const { return split_.contains(factor) || joined_.contains(factor); }

  [[nodiscard]] dim_list all_but(const dim_list& absent) const {
    dim_list factors;
    for (int factor = 0; factor < sizes_.size(); ++factor) {
      if (!absent.contains(factor)) factors.push_back(factor);
    }
    return factors;
  }

  [[nodiscard]] dim_list on_wire(const dim_list& piece_number) const {
    dim_list factors;
    for (int factor = 0; factor < sizes_.size(); ++factor) {
      if (factor == anchor_) factors.append(piece_number);
      if (!is_piece_digit(factor)) factors.push_back(factor);
    }
    return factors;
  }

  extents sizes_;  // Of each factor.
  dim_list dims_;
  dim_list split_;  // The factor of each of the step's digits.
  dim_list joined_;
  int anchor_ = 0;  // The factor in whose place the piece number goes on the wire.
};

}  // namespace tessera::detail::step_layout_impl

namespace tessera::detail {

collective_layout layout_of_collective(const reshard_step& step, const extents& sizes) {
  const step_layout_impl::factor_table table(step, sizes);
  collective_layout layout;
  layout.wire_dim = table.piece_sizes(sizes.size(), layout.sent_sizes);
  layout.received_sizes = layout.sent_sizes;
  if (!step.split.empty()) layout.sent_sizes[layout.wire_dim] *= index_count(step.axes);
  if (!step.joined.empty()) layout.received_sizes[layout.wire_dim] *= index_count(step.axes);
  layout.to_wire = table.regroup(table.before_step(), table.as_sent());
  layout.from_wire = table.regroup(table.as_received(), table.after_step());
  return layout;
}

slice_layout layout_of_slice(const reshard_step& step, const extents& sizes) {
  axis_list unused;
  for (const digit axis : step.axes) unused.push_back(axis);
  slice_layout layout;
  auto piece = step.split.begin();
  for (int dim = 0; dim < sizes.size(); ++dim) {
    layout.view_sizes.push_back(sizes[dim]);
    layout.axes.push_back({});
    // The view starts a new dimension at each digit, which then numbers whole blocks of it.
    for (std::int64_t ahead = 1; piece != step.split.end() && piece->dim == dim; ++piece) {
      if (piece->before != ahead) {
        layout.view_sizes.back() = piece->before / ahead;
        layout.view_sizes.push_back(sizes[dim] / piece->before);
        layout.axes.push_back({});
        ahead = piece->before;
      }
      draw_axes(unused, piece->size, [&](digit axis) { layout.axes.back().push_back(axis); });
    }
  }
  for (int dim = 0; dim < layout.view_sizes.size(); ++dim) {
    layout.slice_sizes.push_back(layout.view_sizes[dim] / index_count(layout.axes[dim]));
  }
  return layout;
}

replica_groups groups_in_order(const reshard_step& step, int device_count, int replica_count) {
  replica_groups places = replica_groups::along(step.axes, device_count * replica_count);
  if (step.device_order.empty()) return places;
  std::vector<std::vector<int>> groups(static_cast<std::size_t>(places.group_count()));
  for (int group = 0; group < places.group_count(); ++group) {
    for (int member = 0; member < places.group_size(group); ++member) {
      const int place = places.member(group, member);
      groups[group].push_back(place - (place % device_count) + step.device_order[place % device_count]);
    }
  }
  return *replica_groups::from_lists(groups);
}

}  // namespace tessera::detail
