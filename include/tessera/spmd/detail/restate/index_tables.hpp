// Reading and writing along one dimension at indices that are known, by ops whose tiles have neighbours.
//
//   2 4 6 8               a slice, or written, a pad
//   7 6 5 4               the same, and a reverse
//   0 0 1 1 2 2           a broadcast and a reshape
//   0 1 6 7 2 3 4 5       a concatenation of a few runs
//   1 0 3 2|5 4 7 6       each tile reads only its own: a gather within the tiles
#pragma once

#include <optional>
#include <span>

#include <tessera/spmd/detail/restate/graph_editor.hpp>

namespace tessera::detail {

/// The indices start, start + stride, and so on.
struct progression {
  std::int64_t start = 0;
  std::int64_t stride = 1;  ///< Not 0.
  std::int64_t count = 0;

  [[nodiscard]] std::int64_t last() const noexcept { return start + (stride * (count - 1)); }
  friend bool operator==(const progression&, const progression&) = default;
};

[[nodiscard]] std::optional<progression> progression_of(std::span<const std::int64_t> indices);

/// Element i along `dim` is the array's element at the ith of the indices.
/// Requires: they lie within the array.
[[nodiscard]] draft_term read_at(draft_term array, int dim, progression indices);

/// The same for a table. Nothing if the indices have none of the forms above that
/// suit `tiles` tiles.
/// Requires: they lie within the array.
[[nodiscard]] std::optional<draft_term> read_at(draft_term array, int dim, std::span<const std::int64_t> indices,
                                                int tiles);

/// The array's elements along `dim` at these indices of a dimension of `size`, and zeros between them.
/// Requires: they lie within that.
[[nodiscard]] draft_term written_at(draft_term array, int dim, progression indices, std::int64_t size);

/// Which elements of an array of `sizes` have one of these indices along `dim`, and are marked by `also`. Nothing if
/// all.
[[nodiscard]] std::optional<draft_term> marked_at(graph_editor& edits, const extents& sizes, int dim,
                                                  progression indices, std::optional<draft_term> also);

/// The sizes with several in place of that of `dim`.
[[nodiscard]] inline extents with_dim_as(extents sizes, int dim, const extents& several) {
  sizes.erase_at(dim);
  for (const std::int64_t size : several) sizes.insert_at(dim++, size);
  return sizes;
}

}  // namespace tessera::detail
