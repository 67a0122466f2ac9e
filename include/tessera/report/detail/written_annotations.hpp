// The annotations of a module as its user wrote them. One line of JAX may have become many:
//
//   y = with_sharding_constraint(x, s)     a marker in each layer, and again in the backward pass
//   out_shardings=s                        a marker, and a leaf of the root's sharding
//   a donated state                        an argument and its result, which the next step takes as that argument
#pragma once

#include <optional>
#include <vector>

#include <tessera/report/advice.hpp>
#include <tessera/report/detail/source_index.hpp>
#include <tessera/sharding/refine.hpp>

namespace tessera::report::detail {

struct written_annotation {
  std::vector<annotation_site> sites;
  const shape* whole = nullptr;
  sharding how;
  std::optional<int> result;
};

/// Those of arrays that are split or replicated, in the order of the module.
[[nodiscard]] std::vector<written_annotation> written_annotations(const source_index& sources);

[[nodiscard]] inline bool lie_alike(const sharding& a, const sharding& b) {
  const result<bool> same = equivalent(a, b);
  return same && *same;
}

/// JAX passes a result through a tuple or an idle reshape, and annotates those too. This is the instruction behind
/// them.
[[nodiscard]] hlo::instruction_id underlying_array(const hlo::module& program, hlo::instruction_id id);

}  // namespace tessera::report::detail
