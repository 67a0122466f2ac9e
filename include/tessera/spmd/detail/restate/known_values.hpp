// Works out the arrays that are made of iotas and constants alone, as indices often are.
//
//   select(iota < 0, iota + 64, iota), which is how JAX wraps negative indices        is        0, 1, ..., 63
//
// An array is stored only along the dimensions in which it varies, so a broadcast costs nothing, and neither does
// an iota that is only shifted and scaled. An answer is exact. There is none for an array that needs an op not known
// here, or that is too large to be worth the time.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

struct known_array {
  extents sizes;  ///< The array's, but 1 where all its elements along a dimension are equal.
  /// In row-major order. An integer or a predicate is itself, and a float is the bits of a double.
  std::vector<std::int64_t> elements;
  /// Unless it is 0, the array is a *ramp*: it varies along one dimension, by this much from each integer to the next,
  /// and only the first is stored.
  std::int64_t step = 0;

  [[nodiscard]] std::int64_t at(const extents& index) const noexcept {
    std::int64_t position = 0;
    for (int dim = 0; dim < sizes.size(); ++dim)
      position = (position * sizes[dim]) + (sizes[dim] == 1 ? 0 : index[dim]);
    return step != 0 ? elements[0] + (step * position) : elements[static_cast<std::size_t>(position)];
  }
};

/// No table is longer.
inline constexpr std::int64_t max_known_elements = std::int64_t{1} << 20;

class known_values {
 public:
  explicit known_values(const graph& flat) : flat_(flat) {}

  /// Null if it is not known. The answer lives as long as this does.
  [[nodiscard]] const known_array* of(value_id id) { return find(id, 0); }

  /// The elements with one index along `dim`, as an array without that dimension. A concatenation along it need not be
  /// known as a whole.
  [[nodiscard]] std::optional<known_array> of_part(value_id id, int dim, std::int64_t index);

  /// The values that an integer scalar of the loop's body has in each trip.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> in_each_trip(const node& loop, value_id scalar);

 private:
  const known_array* find(value_id id, int depth);
  std::optional<known_array> compute(value_id id, int depth);

  const graph& flat_;
  std::unordered_map<value_id, std::optional<known_array>> known_;
  std::int64_t spent_ = 0;  // In elements.
};

/// The array, and the index in it along `dim`, from which a concatenation along `dim` has the elements at `index`. Any
/// other value is itself.
[[nodiscard]] std::pair<value_id, std::int64_t> source_of_part(const graph& flat, value_id id, int dim,
                                                               std::int64_t index);

}  // namespace tessera::detail
