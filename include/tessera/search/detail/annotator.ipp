#include <algorithm>
#include <map>

#include <tessera/hlo/shardy.hpp>
#include <tessera/search/detail/annotator.hpp>
#include <tessera/sharding/to_placement.hpp>

namespace tessera::search::detail {
namespace annotator_impl {

inline sharding for_all_arrays(const shape& whole, std::vector<sharding> each) {
  return whole.is_tuple() ? sharding::tuple(std::move(each)) : each.front();
}

/// Arrays that the user has annotated keep their spelling, and the others their shard groups.
inline void annotate_leaves(hlo::module& program, hlo::instruction_id id, const graph& flat,
                            std::span<const value_id> arrays, std::span<const sharding> planned) {
  if (std::ranges::all_of(arrays, [&](value_id each) { return is_given(flat, each); })) return;
  const sharding* const whole = program.sharding_of(id);
  std::span<const sharding> given;
  if (whole != nullptr) given = whole->is_tuple() ? whole->elements() : std::span(whole, 1);
  std::vector<sharding> spelled(planned.begin(), planned.end());
  for (std::size_t leaf = 0; !given.empty() && leaf < arrays.size(); ++leaf) {
    const sharding& own = given[leaf % given.size()];
    const bool stays = is_given(flat, arrays[leaf]) && own.kind() != sharding_kind::unknown;
    if (const std::optional<shard_group> group = own.group()) spelled[leaf] = spelled[leaf].with_group(*group);
    if (stays) spelled[leaf] = own;
  }
  program.set_sharding(id, program.intern(for_all_arrays(program.shape_of(id), std::move(spelled))));
}

}  // namespace annotator_impl

annotations annotator::of(const draft& drafted, const estimates& costs, coverage inner) const {
  const auto roles_of = [&](port_ref at) {
    return roles_at(program.sites[at.site].ports[at.port], drafted.factors[at.site]);
  };
  const auto held_in = [&](port_ref holder) {
    const site& own = program.sites[holder.site];
    return own.fixed ? flat.placements.spell(own.given, own.factors.size())
                     : to_sharding(costs.placement_of(roles_of(holder)), own.factors.size());
  };
  annotations found;
  std::ranges::transform(program.parameters, std::back_inserter(found.parameters), held_in);
  std::ranges::transform(program.results, std::back_inserter(found.results), held_in);
  if (inner == coverage::none) return found;

  const auto annotation_of = [&](hlo::instruction_id id,
                                 std::span<const value_id> arrays) -> std::optional<inner_annotation> {
    std::vector<sharding> each;
    std::size_t site = 0;
    for (const value_id array : arrays) {
      const std::optional<value_ports>& ports = program.values[hlo::index_of(array)];
      if (!ports || flat.values[array].annotated || flat.values[array].grouped ||
          flat.producer_of(array).source != id || (inner == coverage::anchors && !ports->is_anchor))
        return std::nullopt;
      axis_roles dims = roles_of(ports->made);
      for (std::size_t axis = 0; ports->used && axis < max_axes; ++axis)
        dims[axis] = dims[axis] == partial ? roles_of(*ports->used)[axis] : dims[axis];
      if (std::ranges::count(dims, partial) > 0) return std::nullopt;
      each.push_back(to_sharding(costs.placement_of(dims), flat.type_of(array).rank()));
      site = ports->made.site;
    }
    return inner_annotation{id, annotator_impl::for_all_arrays(source.shape_of(id), std::move(each)), site};
  };
  // An instruction of a called computation takes one only if all calls agree.
  std::map<hlo::instruction_id, std::optional<inner_annotation>> agreed;
  for (const auto& [id, arrays] : traces) {
    if (arrays.empty() || source.opcode_of(id) == opcode::parameter || source.sharding_of(id) != nullptr ||
        id == source.root(source.entry()))
      continue;
    const std::optional<inner_annotation> own = annotation_of(id, arrays);
    std::optional<inner_annotation>& known = agreed.try_emplace(id, own).first->second;
    if (!own || (known && known->how != own->how)) known.reset();
  }
  for (const auto& [id, known] : agreed) {
    if (known) found.inner.push_back(*known);
  }
  return found;
}

hlo::module annotator::write(const annotations& chosen) const {
  hlo::module annotated = source;
  annotated.header.num_partitions = flat.device_count;
  for (const auto& [id, how, site] : chosen.inner) annotated.set_sharding(id, annotated.intern(how));
  annotator_impl::annotate_leaves(annotated, source.root(source.entry()), flat, flat.entry().outputs, chosen.results);
  const std::vector<value_id> arrays = flat.parameter_leaves();
  hlo::shardy_reader shardy(source);
  for (std::size_t first = 0; const hlo::instruction_id id : source.parameters(source.entry())) {
    const auto own = std::span(arrays).subspan(first, leaves(source.shape_of(id)).size());
    annotator_impl::annotate_leaves(annotated, id, flat, own, std::span(chosen.parameters).subspan(first, own.size()));
    first += own.size();
    // One of Shardy's that leaves everything open would hide ours.
    if (hlo::shardy_annotations open = shardy[id];
        open.shardings && !open.shardings->empty() &&
        std::ranges::none_of(own, [&](value_id each) { return is_given(flat, each); })) {
      open.shardings->clear();
      annotated.set_shardy(id, std::move(open));
    }
  }
  return annotated;
}

}  // namespace tessera::search::detail
