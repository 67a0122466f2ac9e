// Who sends to whom when two placements have equally many tiles, on different devices.
//
// The device with index i along `senders` sends to the one with index i along `receivers`, which is its *successor*.
// From [x,y] to [y,x] on a 2 x 2 mesh:
//
//   senders (2:2)(2:1), receivers (2:1)(2:2)    so    0 > 0, 1 > 2, 2 > 1, 3 > 3
#pragma once

#include <tessera/sharding/detail/axis_sets.hpp>
#include <tessera/sharding/placement.hpp>

namespace tessera::detail {

/// Both lists give the tile's number, then the manual and unreduced digits, then the copy's number.
struct device_mapping {
  short_axis_list senders;
  short_axis_list receivers;

  constexpr device_mapping() noexcept = default;

  /// Requires: equally many tiles, and the same manual and unreduced digits.
  constexpr device_mapping(const placement& from, const placement& to) {
    append_used(senders, from);
    append_used(receivers, to);
    if (index_count(senders) != from.device_count()) append_replicas(from, to);
  }

 private:
  static constexpr void append_used(short_axis_list& list, const placement& where) {
    const std::size_t untouched = where.manual_axes().size() + where.unreduced_axes().size();
    for (const digit axis : where.used_axes().subspan(untouched)) append_axis(list, axis);
    for (const digit axis : where.used_axes().first(untouched)) append_axis(list, axis);
  }

  /// Digits that replicate on both sides take the same place in both lists, so that no data crosses them.
  constexpr void append_replicas(const placement& from, const placement& to) {
    const axis_list source_replicas = from.replicated_axes();
    const axis_list target_replicas = to.replicated_axes();
    axis_list source_only = source_replicas;
    axis_list target_only = target_replicas;
    for (const digit a : source_replicas) {
      for (const digit b : target_replicas) {
        if (!overlap(a, b) || !on_one_mesh(a, b)) continue;
        const digit shared = shared_part(a, b);
        append_axis(senders, shared);
        append_axis(receivers, shared);
        remove_axis(source_only, shared);
        remove_axis(target_only, shared);
      }
    }
    for (const digit axis : source_only) append_axis(senders, axis);
    for (const digit axis : target_only) append_axis(receivers, axis);
  }
};

/// Whether `part` is the digit of the index along `axes` that counts in units of `wanted`.
[[nodiscard]] constexpr bool has_at_weight(axis_span axes, digit part, int wanted) noexcept {
  int weight = index_count(axes);
  for (const digit axis : axes) {
    weight /= axis.size;
    if (covers(axis, part)) return on_one_mesh(axis, part) && weight * (part.stride / axis.stride) == wanted;
  }
  return false;
}

/// Whether some device and its successor differ along `axis`.
[[nodiscard]] constexpr bool changes_along(axis_span senders, axis_span receivers, digit axis) noexcept {
  int weight = index_count(senders);
  for (const digit own : senders) {
    weight /= own.size;
    if (!on_one_mesh(own, axis)) return true;
    if (!overlap(own, axis)) continue;
    const digit part = shared_part(own, axis);
    if (!has_at_weight(receivers, part, weight * (part.stride / own.stride))) return true;
  }
  return false;
}

/// All such digits, among the prime ones that `senders` can be cut into.
[[nodiscard]] constexpr short_axis_list changed_axes(axis_span senders, axis_span receivers) {
  short_axis_list changed;
  for (digit rest : senders) {
    for (int prime = 2; rest.size > 1;) {
      if (rest.size % prime != 0) {
        prime = prime > rest.size / prime ? rest.size : prime + 1;
        continue;
      }
      const digit part = major_part(rest, prime);
      rest = after_major_part(rest, prime);
      if (changes_along(senders, receivers, part)) append_axis(changed, part);
    }
  }
  return changed;
}

}  // namespace tessera::detail
