#include <tessera/sharding/to_placement.hpp>
#include <tessera/spmd/detail/graph.hpp>
#include <tessera/spmd/propagate.hpp>

namespace tessera {
namespace detail {
namespace spelling {

inline void spell_leaves(const graph& flat, const shape& whole, const placement_id*& next, std::vector<sharding>& out) {
  if (!whole.is_tuple()) {
    out.push_back(to_sharding(flat.placements[*next++], whole.rank()));
  } else if (whole.elements.empty()) {
    out.push_back(sharding::replicated());
  }
  for (const shape& element : whole.elements) spell_leaves(flat, element, next, out);
}

}  // namespace spelling

sharding spell(const graph& flat, const shape& whole, std::span<const placement_id> leaves) {
  if (!whole.is_tuple()) return to_sharding(flat.placements[leaves[0]], whole.rank());
  std::vector<sharding> elements;
  const placement_id* next = leaves.data();
  spelling::spell_leaves(flat, whole, next, elements);
  return sharding::tuple(elements);
}

}  // namespace detail

result<hlo::module> propagate(const hlo::module& program, const spmd_options& options) {
  std::vector<detail::instruction_trace> traces;
  TESSERA_TRY_ASSIGN(detail::graph flat, detail::flatten(program, options, &traces));
  TESSERA_TRY(detail::attach_rules(flat, options));
  detail::propagate_placements(flat);

  hlo::module annotated = program;
  std::vector<bool> seen(program.instruction_count());
  for (const auto& [id, values] : traces) {
    small_vector<detail::placement_id, 4> leaves;
    for (const detail::value_id leaf : values) leaves.push_back(flat.values[leaf].where);
    const hlo::sharding_id inferred = annotated.intern(detail::spell(flat, program.shape_of(id), leaves));
    const bool agrees = !seen[hlo::index_of(id)] || annotated.sharding_id_of(id) == inferred;
    annotated.set_sharding(id, agrees ? std::optional(inferred) : std::nullopt);
    seen[hlo::index_of(id)] = true;
  }
  return annotated;
}

}  // namespace tessera
