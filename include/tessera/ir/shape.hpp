// The type of a value: an array such as f32[4,8]{1,0}, a token, or a tuple of shapes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <tessera/ir/element_type.hpp>
#include <tessera/support/extents.hpp>
#include <tessera/support/result.hpp>
#include <tessera/support/text.hpp>

namespace tessera {

/// How an array lies in memory. It never changes what an op computes, except `bitcast`.
struct layout {
  dim_list minor_to_major;
  std::string details;  ///< What follows the colon in HLO text: tiling, memory space and so on.

  friend bool operator==(const layout&, const layout&) = default;
};

/// Tuples nest no deeper than this, so that walks over a shape may recurse.
inline constexpr int max_tuple_depth = 128;

/// Arrays have no more dimensions than this, so that a set of them fits in one word.
inline constexpr int max_rank = 64;

struct shape {
  element_type type = element_type::tuple;
  extents sizes;
  std::optional<tessera::layout> layout;
  dim_list dynamic_dims;        ///< Rising. Their sizes are upper bounds, as in f32[<=8].
  std::vector<shape> elements;  ///< Of a tuple.

  [[nodiscard]] bool is_tuple() const noexcept { return type == element_type::tuple; }
  [[nodiscard]] bool is_array() const noexcept { return type < element_type::token; }
  [[nodiscard]] int rank() const noexcept { return sizes.size(); }
  [[nodiscard]] std::int64_t operator[](int dim) const noexcept { return sizes[dim]; }

  /// Requires: not a tuple.
  [[nodiscard]] std::int64_t element_count() const noexcept { return product(sizes); }
  [[nodiscard]] std::int64_t byte_size() const noexcept { return element_count() * byte_width(type); }

  [[nodiscard]] std::uint64_t hash() const noexcept;
  friend bool operator==(const shape&, const shape&) = default;
};

/// What a computation takes and returns.
struct signature {
  std::vector<shape> parameters;
  shape result;
};

[[nodiscard]] inline shape array_shape(element_type type, extents sizes = {}) {
  return {.type = type, .sizes = std::move(sizes)};
}

[[nodiscard]] inline shape tuple_shape(std::vector<shape> elements) { return {.elements = std::move(elements)}; }

/// Equality that ignores layouts.
[[nodiscard]] bool compatible(const shape& a, const shape& b) noexcept;

/// The arrays and tokens of a shape, depth first. They point into it.
[[nodiscard]] std::vector<const shape*> leaves(const shape& whole);
[[nodiscard]] int leaf_count(const shape& whole) noexcept;

/// Checks that sizes are not negative, that the bytes can be counted in 64 bits, that the layout is a permutation
/// and that the limits above hold.
result<void> check_valid(const shape& value);

/// Prints HLO text.
void append_to(text& out, const shape& value);
void append_to(text& out, const signature& value);

}  // namespace tessera
