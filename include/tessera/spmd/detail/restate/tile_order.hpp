// An order of the elements along one dimension, in which a tile that is not one interval becomes one.
//
// Flattening f32[2,4] that is split in two along the 4, or joining two arrays of 4 that are each split in two:
//
//   the program's order     0 1|2 3|4 5|6 7        the first device has 0 1 4 5
//   the tile order          0 1 4 5|2 3 6 7
//
// Some ops are *native* to an order: they go between it and arrays in the program's order, and move nothing between
// tiles. For a flattened order those are reshapes, and for a joined one slices, pads and concatenations.
#pragma once

#include <optional>
#include <vector>

#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

/// How a native op meets the order.
struct native_op {
  int tensor = 0;          ///< The one of its tensors that is in the tile order.
  int dim = 0;             ///< The dimension of that.
  std::int64_t saves = 0;  ///< About how many bytes the op would move in the program's order.
};

class tile_order {
 public:
  /// The order that would let the op keep its tiles, with the op as native to it. Nothing if it keeps them anyway.
  /// `users` are those of the op's first operand.
  [[nodiscard]] static std::optional<std::pair<tile_order, native_op>> wanted_by(const graph& flat, const node& at,
                                                                                 std::span<const node_id> users);

  /// Whether the op is native to this order, with `tensor` in it along `dim`.
  [[nodiscard]] std::optional<native_op> as_native(const graph& flat, const node& at, int tensor, int dim) const;

  /// Writes a native op, on operands of which the one that it names is in this order.
  [[nodiscard]] draft_term write_native(graph_editor& edits, const node& at, native_op how,
                                        std::span<const draft_id> operands) const;

  /// From the program's order to this one.
  [[nodiscard]] draft_term enter(draft_term array, int dim) const;
  /// And back.
  [[nodiscard]] draft_term leave(draft_term array, int dim) const;

  friend bool operator==(const tile_order&, const tile_order&) = default;

 private:
  [[nodiscard]] bool is_flattened() const noexcept { return bounds_.empty(); }
  [[nodiscard]] draft_term flatten(draft_term array, const extents& sizes, int dim) const;
  [[nodiscard]] draft_term unflatten(draft_term array, int dim, const extents& sizes) const;
  [[nodiscard]] draft_term by_tiles(draft_term array, int dim) const;
  [[nodiscard]] draft_term join(std::span<const draft_id> parts, graph_editor& edits, int dim) const;
  [[nodiscard]] draft_term part(draft_term array, int dim, std::int64_t start, std::int64_t limit) const;
  [[nodiscard]] bool is_part(std::int64_t start, std::int64_t limit) const;

  extents sizes_;   // Of the dimensions that were flattened.
  extents tiles_;   // Into how many each of those is split, or else all the joined parts.
  extents bounds_;  // Of the joined parts, from 0 to the end.
};

}  // namespace tessera::detail
