// Reshards that need no collective-permute: slice, reduce, one all-to-all, one all-gather.
//
// Past the prefix that they share, each placement pairs device digits with digits of the array's index. What a
// device digit is paired with on the two sides says which step moves it:
//
//   source        target       step
//   nothing       index digit  slice
//   unreduced     index digit  reduce-scatter
//   unreduced     nothing      all-reduce
//   index digit   index digit  all-to-all
//   index digit   nothing      all-gather
//
// So on a mesh with the axes x, y and z, from [x,y,-] to [-,-,(x,z)] is a slice along z, an all-to-all along x and an
// all-gather along y.
//
// Buffers in between may be strided, so the order within a dimension does not matter. A target digit is *blocked*
// if the source splits the same part of the index by other devices. It must then wait for the all-gather, and the
// buffer outgrows both tiles; permuting_route.hpp avoids that.
#pragma once

#include <cstdint>

#include <tessera/reshard/detail/plan_builder.hpp>
#include <tessera/reshard/detail/temporary_split.hpp>
#include <tessera/sharding/detail/axis_sets.hpp>
#include <tessera/sharding/placement.hpp>

namespace tessera::detail {

class direct_route {
 public:
  /// Requires: both placements divide the array, and they agree in all unreduced and manual digits but `to_reduce`.
  constexpr direct_route(const placement& from, const placement& to, axis_span to_reduce,
                         available_collectives collectives)
      : to_reduce_(to_reduce), reducing_(collectives.reduce_scatter ? phase::reduce_scatter : phase::slice_reduced) {
    for (const digit axis : to_reduce) unclaimed_.push_back(axis);
    const int rank = from.min_rank() > to.min_rank() ? from.min_rank() : to.min_rank();
    for (int dim = 0; dim < rank; ++dim) add_dim(dim, from.axes(dim), to.axes(dim));
    for (const digit axis : to_reduce) block_other_meshes_than(axis);
    for (const pairing& each : pairings_) {
      if (each.in_source()) block_other_meshes_than(each.axis);
    }
    for (const digit axis : to_reduce) claim(axis, reducing_);
    match_source(collectives);
    for (const pairing& each : pairings_) {
      if (each.made == reducing_) remove_axis(unclaimed_, each.axis);
    }
  }

  [[nodiscard]] constexpr bool is_blocked() const noexcept { return happens(phase::slice_gathered); }

  /// Whether a temporary split might pay. With nothing to reduce, no route receives fewer bytes than this one, but
  /// copies of a tile can share out what crosses a slow link.
  [[nodiscard]] constexpr bool may_split_temporarily(const reshard_problem& problem,
                                                     temporary_split what) const noexcept {
    if (what == temporary_split::unreduced) return !unclaimed_.empty() && !pairings_.empty();
    return (!problem.to_reduce.empty() || !problem.options.prices().is_uniform()) &&
           index_count(problem.from.used_axes()) != problem.from.device_count();
  }

  /// Adds the temporary splits that fit, and says whether there were any.
  /// Requires: !is_blocked(), and the route is the whole of `problem`.
  constexpr bool split_temporarily(const reshard_problem& problem, temporary_split what) {
    axis_list pool;
    if (what == temporary_split::all) {
      pool = problem.from.replicated_axes();
      for (const pairing& each : pairings_) remove_axis(pool, each.axis);
      for (const digit slow : problem.to_reduce.empty() ? problem.slow_axes() : small_vector<digit, 4>()) {
        if (!is_on_mesh_of(slow, pool)) return false;
        remove_axis(pool, slow);
      }
      if (pool.empty()) return false;
    }
    const short_axis_list unreduced = unclaimed_;
    for (const digit axis : unreduced) pool.push_back(axis);

    extents room = problem.source_tile;
    for (int dim = 0; dim < room.size(); ++dim) {
      if (problem.target_tile[dim] < room[dim]) room[dim] = problem.target_tile[dim];
    }
    const tile_counts ways = spread_over(room, index_count(pool));
    for (int dim = 0; dim < room.size(); ++dim) {
      draw_axes(pool, ways[dim], [&](digit axis) {
        add_temporary_split(dim, axis, any_covers(unreduced, axis) ? reducing_ : phase::slice);
      });
    }
    return product(ways) > 1;
  }

  /// The steps that `cross_first` may cut in two.
  enum class staged : std::uint8_t { gather, exchange, both };

  /// Does the part of a step that crosses `slow` before the rest, so that only what must cross it does. Returns whether
  /// those steps all had a part on each side.
  /// Requires: !is_blocked().
  constexpr bool cross_first(digit slow, staged what) {
    for (const pairing& each : pairings_) {
      if (!on_one_mesh(each.axis, slow)) return false;
    }
    for (int slot = 0; slot < pairings_.size(); ++slot) {
      cut(slot, slow.stride);
      cut(slot, slow.span());
    }
    const auto stage = [&](phase whole, phase first) {
      for (pairing& each : pairings_) {
        if (!covers(slow, each.axis)) continue;
        if (each.made == whole) each.made = first;
        if (each.undone == whole) each.undone = first;
      }
      return happens(first) && happens(whole);
    };
    return (what == staged::exchange || stage(phase::all_gather, phase::slow_all_gather)) &&
           (what == staged::gather || stage(phase::all_to_all, phase::slow_all_to_all));
  }

  constexpr void add_steps(plan_builder& builder) const {
    add_step(builder, phase::slice, reshard_step_kind::slice);
    add_step(builder, phase::reduce_scatter, reshard_step_kind::reduce_scatter);
    const axis_span all_reduced = reducing_ == phase::reduce_scatter ? unclaimed_ : to_reduce_;
    if (!all_reduced.empty()) builder.add({.kind = reshard_step_kind::all_reduce, .axes = all_reduced});
    add_step(builder, phase::slice_reduced, reshard_step_kind::slice);
    add_step(builder, phase::slow_all_to_all, reshard_step_kind::all_to_all);
    add_step(builder, phase::all_to_all, reshard_step_kind::all_to_all);
    add_step(builder, phase::slow_all_gather, reshard_step_kind::all_gather);
    add_step(builder, phase::all_gather, reshard_step_kind::all_gather);
    add_step(builder, phase::slice_gathered, reshard_step_kind::slice);
  }

 private:
  enum class phase : std::uint8_t {
    start,
    slice,
    reduce_scatter,
    slice_reduced,
    slow_all_to_all,
    all_to_all,
    slow_all_gather,
    all_gather,
    slice_gathered,
    end
  };

  /// A device digit that splits the array from one phase until another.
  struct pairing {
    digit axis;
    int dim = 0;
    int before = 0;  // Tiles between the shared prefix and this digit.
    phase made{};
    phase undone{};

    [[nodiscard]] constexpr bool in_source() const noexcept { return made == phase::start; }
    [[nodiscard]] constexpr bool is_unmatched_target() const noexcept { return made == phase::slice; }
  };

  using piece_buffer = small_vector<buffer_digit, 6>;

  [[nodiscard]] static constexpr bool any_covers(axis_span axes, digit part) noexcept {
    for (const digit axis : axes) {
      if (covers(axis, part)) return true;
    }
    return false;
  }

  [[nodiscard]] constexpr bool happens(phase now) const noexcept {
    for (const pairing& each : pairings_) {
      if (each.made == now || each.undone == now) return true;
    }
    return false;
  }

  constexpr void add_dim(int dim, axis_span source, axis_span target) {
    if (same_axes(source, target)) return;
    const int shared = common_prefix_count(source, target);
    const bool blocked = index_count(source) != shared;
    add_suffix(source, shared, {.dim = dim, .before = 1, .made = phase::start, .undone = phase::all_gather});
    add_suffix(target, shared,
               {.dim = dim, .before = 1, .made = blocked ? phase::slice_gathered : phase::slice, .undone = phase::end});
  }

  constexpr void add_suffix(axis_span axes, int skipped, pairing next) {
    for (const digit axis : axes) {
      if (skipped >= axis.size) {
        skipped /= axis.size;
        continue;
      }
      next.axis = after_major_part(axis, skipped);
      pairings_.push_back(next);
      next.before *= next.axis.size;
      skipped = 1;
    }
  }

  /// Cuts the pairing in `slot` in two if `stride` falls inside its digit.
  constexpr void cut(int slot, int stride) {
    pairing minor = pairings_[slot];
    if (stride <= minor.axis.stride || stride >= minor.axis.span()) return;
    const digit major{minor.axis.span() / stride, stride};
    pairings_[slot].axis = major;
    minor.axis = after_major_part(minor.axis, major.size);
    minor.before *= major.size;
    pairings_.insert_at(slot + 1, minor);
  }

  /// Blocks the target digits that share no mesh with `axis`.
  constexpr void block_other_meshes_than(digit axis) noexcept {
    for (pairing& each : pairings_) {
      if (each.is_unmatched_target() && !on_one_mesh(each.axis, axis)) each.made = phase::slice_gathered;
    }
  }

  /// Cuts the pairings made at `when` at both ends of `axis`.
  constexpr void cut_around(digit axis, phase when) {
    for (int slot = 0; slot < pairings_.size(); ++slot) {
      if (pairings_[slot].made != when) continue;
      cut(slot, axis.stride);
      cut(slot, axis.span());
    }
  }

  /// Has the target digits within `axis` made at `when`, instead of by the first slice.
  constexpr void claim(digit axis, phase when) {
    cut_around(axis, phase::slice);
    for (pairing& each : pairings_) {
      if (each.is_unmatched_target() && covers(axis, each.axis)) each.made = when;
    }
  }

  constexpr void match_source(available_collectives collectives) {
    if (!happens(phase::start) || !happens(phase::slice)) return;
    const phase exchanging = collectives.all_to_all ? phase::all_to_all : phase::slice_gathered;
    for (const digit axis : axes_made_at(phase::start)) claim(axis, exchanging);
    for (const digit axis : axes_made_at(phase::all_to_all)) {
      cut_around(axis, phase::start);
      pairings_[source_slot_of(axis)].undone = phase::all_to_all;
    }
  }

  [[nodiscard]] constexpr short_axis_list axes_made_at(phase when) const {
    short_axis_list axes;
    for (const pairing& each : pairings_) {
      if (each.made == when) axes.push_back(each.axis);
    }
    return axes;
  }

  [[nodiscard]] constexpr int source_slot_of(digit axis) const noexcept {
    int slot = 0;
    while (!pairings_[slot].in_source() || pairings_[slot].axis != axis) ++slot;
    return slot;
  }

  constexpr void add_temporary_split(int dim, digit axis, phase when) {
    pairing added{.axis = axis, .dim = dim, .before = 1, .made = when, .undone = phase::all_gather};
    int slot = 0;
    for (; slot < pairings_.size() && pairings_[slot].dim <= dim; ++slot) {
      if (pairings_[slot].dim == dim) added.before *= pairings_[slot].axis.size;
    }
    pairings_.insert_at(slot, added);
    remove_axis(unclaimed_, axis);
  }

  /// Appends where `piece` lies in the buffer on the side of `now` that has it. Digits that split the array all
  /// through `now` are not in the buffer.
  constexpr void append_piece(piece_buffer& pieces, const pairing& piece, phase now) const {
    int absent = 1;
    for (const pairing& each : pairings_) {
      if (each.dim == piece.dim && each.before < piece.before && each.made < now && now < each.undone) {
        absent *= each.axis.size;
      }
    }
    const int before = piece.before / absent;
    if (!pieces.empty() && pieces.back().dim == piece.dim && pieces.back().before * pieces.back().size == before) {
      pieces.back().size *= piece.axis.size;
    } else {
      pieces.push_back({.dim = piece.dim, .before = before, .size = piece.axis.size});
    }
  }

  constexpr void add_step(plan_builder& builder, phase now, reshard_step_kind kind) const {
    if (!happens(now)) return;
    short_axis_list axes;
    piece_buffer split;
    piece_buffer joined;
    const bool gathers = kind == reshard_step_kind::all_gather;
    for (const pairing& each : pairings_) {
      if (gathers ? each.undone != now : each.made != now) continue;
      append_axis(axes, each.axis);
      append_piece(gathers ? joined : split, each, now);
      if (kind == reshard_step_kind::all_to_all) append_piece(joined, pairings_[source_slot_of(each.axis)], now);
    }
    builder.add({.kind = kind, .axes = axes, .split = split, .joined = joined});
  }

  small_vector<pairing, 16> pairings_;  // By dimension; within one, the source's and then the target's, major first.
  short_axis_list to_reduce_;           // With a span here, nvcc does not take the route for a literal type.
  short_axis_list unclaimed_;           // Those of to_reduce_ that never split the array.
  phase reducing_;                      // When an unreduced digit starts to split the array.
};

}  // namespace tessera::detail
