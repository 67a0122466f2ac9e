// A factor rule, arranged to carry placements between an op's tensors and its factors.
//
// An *assignment* says which digits split which factor. It is a placement whose dimensions are the factors. Tensors
// are numbered operands first, then results. Manual digits pass through unchanged.
#pragma once

#include <cstdint>
#include <span>

#include <tessera/ir/rules.hpp>
#include <tessera/sharding/placement.hpp>

namespace tessera::detail {

/// Splits `dim` further, as far as `finer` goes on from its present digits and uses none that are taken.
/// Returns whether anything changed.
bool refine(placement& where, int dim, axis_span finer) noexcept;

/// Refines every dimension of `where` by that of `other`.
bool absorb(placement& where, const placement& other) noexcept;

/// The tilings that an IR can express.
struct tiling_limits {
  axis_span mesh_axes;  ///< If there are any, only whole ones may split a factor.
  bool padded_tiles = true;

  [[nodiscard]] bool restricts() const noexcept { return !mesh_axes.empty() || !padded_tiles; }
};

class factor_map {
 public:
  /// One factor of one dimension of a tensor.
  struct entry {
    int dim;
    int factor;

    friend bool operator==(entry, entry) = default;
  };

  /// What becomes of a split factor of the kind `exchanged`.
  enum class exchange { gathered, lowered };

  factor_map(const sharding_rule& rule, op_arrays arrays, exchange exchanged, tiling_limits limits);

  [[nodiscard]] int factor_count() const noexcept { return factors_.size(); }
  [[nodiscard]] factor_kind kind(int factor) const noexcept { return factors_[factor].kind; }
  [[nodiscard]] std::int64_t size(int factor) const noexcept { return factors_[factor].size; }
  [[nodiscard]] opcode combiner() const noexcept { return combiner_; }
  [[nodiscard]] bool reduces() const noexcept { return reduces_; }
  [[nodiscard]] bool is_compute_bound() const noexcept { return compute_bound_; }
  [[nodiscard]] std::span<const int> initial_operands() const noexcept { return initial_operands_; }

  /// Whether every tensor has the same parallel factors, one for each dimension and in that order.
  [[nodiscard]] bool is_pointwise() const noexcept { return pointwise_; }

  /// By dimension, and within one from major to minor.
  [[nodiscard]] std::span<const entry> entries(int tensor) const noexcept {
    return {entries_.begin() + starts_[tensor], entries_.begin() + starts_[tensor + 1]};
  }

  /// As much of the tensor's tiling as its factors can take.
  [[nodiscard]] placement to_factors(int tensor, const placement& where) const noexcept;

  /// The tensor's tiling under an assignment, as far as its dimensions can express it.
  [[nodiscard]] placement to_tensor(int tensor, const placement& assignment) const noexcept;

  /// What a result is when each device runs the op on its own tiles: unreduced if a reduced factor is split.
  [[nodiscard]] placement to_result(int tensor, const placement& assignment) const noexcept;

  /// Whether it splits a factor of the kind `exchanged`.
  [[nodiscard]] bool exchanges(const placement& assignment) const noexcept {
    for (int factor = 0; factor < assignment.min_rank(); ++factor) {
      if (kind(factor) == factor_kind::exchanged && !assignment.axes(factor).empty()) return true;
    }
    return false;
  }

  /// The assignment less what neither the op on tiles nor its own lowering can do.
  [[nodiscard]] placement runnable(placement assignment) const noexcept;

 private:
  struct factor_facts {
    std::int64_t size;
    factor_kind kind;
    bool must_divide;
    std::int64_t tile_limit = 0;  // What the number of tiles must divide, if none may be padded.
  };

  [[nodiscard]] placement within_limits(const placement& assignment) const noexcept;

  small_vector<factor_facts, 6> factors_;
  small_vector<entry, 12> entries_;
  small_vector<int, 6> starts_;            // Of each tensor's entries, and their end.
  small_vector<int, 2> compound_tensors_;  // Those with several factors in one dimension.
  small_vector<int, 2> initial_operands_;
  tiling_limits limits_;
  opcode combiner_;
  exchange exchanged_;
  bool compute_bound_;
  bool reduces_ = false;
  bool pointwise_ = true;
};

}  // namespace tessera::detail
