// Lists of a mesh's axes: checking, tidying and printing them, and the axes that they leave out.
#pragma once

#include <tessera/sharding/mesh.hpp>
#include <tessera/sharding/placement.hpp>

namespace tessera::detail {

/// A piece for `concat`, as in `'x'` or `'x':(2)4`.
struct axis_name {
  const mesh& grid;
  axis_ref part;
  char quote = '\'';

  friend constexpr void append_to(text& out, const axis_name& name) {
    const mesh_axis& whole = name.grid.axes()[name.part.axis];
    out << name.quote << whole.name.view() << name.quote;
    if (name.part.size != whole.size) out << ":(" << name.part.pre_size << ')' << name.part.size;
  }
};

constexpr void append_axis_names(text& out, const mesh& grid, const axis_refs& parts, std::string_view separator) {
  for (int slot = 0; slot < parts.size(); ++slot) out << (slot == 0 ? "" : separator) << axis_name{grid, parts[slot]};
}

/// Checks that the axes that a sharding or a group uses are the mesh's, and that none overlap.
class axis_claims {
 public:
  constexpr explicit axis_claims(const mesh& grid) noexcept : grid_(grid) {}

  constexpr result<void> claim(const axis_refs& parts) {
    for (const axis_ref part : parts) {
      if (!grid_.contains(part)) return invalid_input("an axis is not one of ", grid_);
      for (const axis_ref other : claimed_) {
        if (other == part) return invalid_input("the axis ", axis_name{grid_, part}, " is used twice");
        if (other.axis == part.axis && !independent(grid_.digit_of(other), grid_.digit_of(part))) {
          return invalid_input("the axes ", axis_name{grid_, other}, " and ", axis_name{grid_, part}, " overlap");
        }
      }
      claimed_.push_back(part);
    }
    return {};
  }

 private:
  const mesh& grid_;
  small_vector<axis_ref, 16> claimed_;
};

/// Joins each sub-axis to the one that continues it.
constexpr void merge_sub_axes(axis_refs& parts) noexcept {
  for (int slot = parts.size() - 1; slot > 0; --slot) {
    axis_ref& major = parts[slot - 1];
    if (major.axis != parts[slot].axis || major.pre_size * major.size != parts[slot].pre_size) continue;
    major.size *= parts[slot].size;
    parts.erase_at(slot);
  }
}

/// For lists whose order means nothing: puts them in the mesh's order, and merges them.
constexpr void sort_axes(axis_refs& parts) {
  detail::sort(parts.data(), parts.size(),
               [](axis_ref a, axis_ref b) { return a.axis != b.axis ? a.axis < b.axis : a.pre_size < b.pre_size; });
  merge_sub_axes(parts);
}

/// Appends the digits of the position in the mesh, and gives the number of indices along them.
constexpr int append_mesh_digits(axis_list& digits, const mesh& grid, const axis_refs& parts) noexcept {
  int count = 1;
  for (const axis_ref part : parts) {
    append_axis(digits, grid.digit_of(part));
    count *= part.size;
  }
  return count;
}

/// The digits of 0..count-1 other than `used`, by falling stride.
[[nodiscard]] constexpr axis_list other_axes(axis_span used, int count) noexcept {
  return placement(count).split(0, used).replicated_axes();
}

}  // namespace tessera::detail
