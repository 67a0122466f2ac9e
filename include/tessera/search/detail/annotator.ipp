#include <algorithm>
#include <map>

#include <tessera/search/detail/annotator.hpp>
#include <tessera/sharding/to_placement.hpp>

namespace tessera::search::detail {
namespace annotator_impl {

/// Those of the arrays of an instruction that the user has annotated keep their spelling.
inline void annotate_leaves(hlo::module& program, hlo::instruction_id id, const graph& flat,
                            std::span<const value_id> arrays, std::span<const placement> places) {
  const sharding* const given = program.sharding_of(id);
  if (std::ranges::all_of(arrays, [&](value_id each) { return is_given(flat, each); })) return;
  std::vector<sharding> spelled;
  for (std::size_t leaf = 0; leaf < arrays.size(); ++leaf) {
    const int rank = flat.type_of(arrays[leaf]).rank();
    if (!is_given(flat, arrays[leaf])) {
      spelled.push_back(to_sharding(places[leaf], rank));
    } else if (given != nullptr && given->is_tuple() && given->elements().size() == arrays.size()) {
      spelled.push_back(given->elements()[leaf]);
    } else {
      spelled.push_back(flat.placements.spell(flat.declared_placement(arrays[leaf]), rank));
    }
  }
  program.set_sharding(id,
                       program.intern(program.shape_of(id).is_tuple() ? sharding::tuple(spelled) : spelled.front()));
}

}  // namespace annotator_impl

annotations annotator::of(const draft& drafted, const estimates& costs, coverage inner) const {
  const auto roles_of = [&](port_ref at) {
    return roles_at(program.sites[at.site].ports[at.port], drafted.factors[at.site]);
  };
  const auto held_in = [&](port_ref holder) {
    return program.sites[holder.site].fixed.value_or(costs.placement_of(roles_of(holder)));
  };
  annotations found;
  std::ranges::transform(program.parameters, std::back_inserter(found.parameters), held_in);
  std::ranges::transform(program.results, std::back_inserter(found.results), held_in);
  if (inner == coverage::none) return found;

  const auto annotation_of = [&](hlo::instruction_id id, value_id array) -> std::optional<inner_annotation> {
    const std::optional<value_ports>& ports = program.values[hlo::index_of(array)];
    const hlo::instruction_id maker = source.opcode_of(id) == opcode::get_tuple_element ? source.operands(id)[0] : id;
    if (!ports || is_given(flat, array) || flat.producer_of(array).source != maker ||
        (inner == coverage::anchors && !ports->is_anchor))
      return std::nullopt;
    axis_roles dims = roles_of(ports->made);
    for (std::size_t axis = 0; ports->used && axis < max_axes; ++axis)
      dims[axis] = dims[axis] == partial ? roles_of(*ports->used)[axis] : dims[axis];
    if (std::ranges::count(dims, partial) > 0) return std::nullopt;
    return inner_annotation{id, costs.placement_of(dims), ports->made.site};
  };
  // An instruction of a called computation takes one only if all calls agree.
  std::map<hlo::instruction_id, std::optional<inner_annotation>> agreed;
  for (const auto& [id, arrays] : traces) {
    if (source.shape_of(id).is_tuple() || source.opcode_of(id) == opcode::parameter ||
        source.sharding_of(id) != nullptr || id == source.root(source.entry()))
      continue;
    const std::optional<inner_annotation> own = arrays.size() == 1 ? annotation_of(id, arrays[0]) : std::nullopt;
    std::optional<inner_annotation>& known = agreed.try_emplace(id, own).first->second;
    if (!own || (known && known->where != own->where)) known.reset();
  }
  for (const auto& [id, known] : agreed) {
    if (known) found.inner.push_back(*known);
  }
  return found;
}

hlo::module annotator::write(const annotations& chosen) const {
  hlo::module annotated = source;
  annotated.header.num_partitions = flat.device_count;
  for (const auto& [id, where, site] : chosen.inner)
    annotated.set_sharding(id, annotated.intern(to_sharding(where, source.shape_of(id).rank())));
  annotator_impl::annotate_leaves(annotated, source.root(source.entry()), flat, flat.entry().outputs, chosen.results);
  const std::vector<value_id> arrays = flat.parameter_leaves();
  for (std::size_t first = 0; const hlo::instruction_id id : source.parameters(source.entry())) {
    const std::size_t count = leaves(source.shape_of(id)).size();
    annotator_impl::annotate_leaves(annotated, id, flat, std::span(arrays).subspan(first, count),
                                    std::span(chosen.parameters).subspan(first, count));
    first += count;
  }
  return annotated;
}

}  // namespace tessera::search::detail
