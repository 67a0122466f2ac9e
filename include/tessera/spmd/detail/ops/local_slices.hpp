// Slices whose start is only known at run time, as a tile of the operand sees them.
//
//   tiles    |0 1 2 3|4 5 6 7|8 9 . .|      a slice of 3 at 9 is clamped to start at 7,
//   slice           [7 8 9]                 which for the three tiles is 7, 3 and -1
//
// Every device runs the same program, and a mask tells which elements of the slice are its own.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <tessera/spmd/detail/emit/partitioner.hpp>

namespace tessera::detail {

class local_slices {
 public:
  /// For slices of `sizes` on the node's first operand. Sizes are those of the whole arrays.
  local_slices(partitioner& context, const node& at, const strategy& chosen, extents sizes);

  /// The split dimensions that the slice does not take whole.
  [[nodiscard]] const dim_list& split_dims() const noexcept { return split_dims_; }

  /// Of the operand's tile.
  [[nodiscard]] const extents& tile_extents() const noexcept { return tile_; }

  /// How far a slice that meets the tile may stick out of it, along each dimension.
  [[nodiscard]] extents overhang() const { return overhang_of(slice_); }
  [[nodiscard]] extents overhang_of(const extents& sizes) const;

  /// The last start at which the slice fits in the whole array.
  [[nodiscard]] std::int64_t last_start(int dim) const noexcept { return whole_[dim] - slice_[dim]; }

  // Indices are scalars or arrays of one signed type, in which no sum of a few of them overflows.

  term index(std::int64_t number) { return writer_.integer(type_, number); }

  /// Takes indices of any integer type. Requires: low <= 0 <= high.
  term clamped(term indices, std::int64_t low, std::int64_t high);

  /// Indices into the whole array as indices into this device's tile.
  term local(term indices, int dim);

  /// An array of `sizes` that counts along `dim` from `starts`, which is a scalar or has those sizes.
  term counted_from(term starts, const extents& sizes, int dim);

 private:
  program_writer& writer_;
  const placement_table& placements_;
  placement_id where_;
  extents whole_;
  extents tile_;
  extents slice_;
  dim_list split_dims_;
  element_type type_;
};

/// Whether 0 <= index < limit, and `also` holds.
term in_range(term indices, std::int64_t limit, std::optional<term> also = std::nullopt);

/// The array with margins on both sides, which hold anything.
term with_margins(term array, const extents& margins);
term without_margins(term array, const extents& margins);

}  // namespace tessera::detail
