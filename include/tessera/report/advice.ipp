#include <algorithm>
#include <utility>

#include <tessera/hlo/shardy.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/report/advice.hpp>

namespace tessera::report {
namespace detail::advice_impl {

using hlo::instruction_id;

inline std::optional<sharding> with_leaf(const hlo::module& program, const annotation_site& site,
                                         const std::optional<sharding>& plain) {
  const sharding* const given = program.sharding_of(*site.source.id);
  if (!site.leaf || given == nullptr) return plain;
  std::vector<sharding> elements(given->elements().begin(), given->elements().end());
  elements[static_cast<std::size_t>(*site.leaf)] = plain.value_or(sharding::unknown());
  return sharding::tuple(std::move(elements));
}

/// Gives their users their operands.
inline void remove_markers(hlo::module& program, const std::vector<bool>& is_removed) {
  const auto kept = [&](instruction_id id) { return is_removed[index_of(id)] ? program.operands(id)[0] : id; };
  std::vector<std::vector<instruction_id>> orders;
  for (const hlo::computation_id computation : hlo::computations(program)) {
    std::vector<instruction_id>& order = orders.emplace_back();
    for (const instruction_id id : program.instructions(computation)) {
      std::vector<instruction_id> operands;
      std::ranges::transform(program.operands(id), std::back_inserter(operands), kept);
      if (!std::ranges::equal(operands, program.operands(id))) program.set_operands(id, operands);
      if (!is_removed[index_of(id)]) order.push_back(id);
    }
    program.set_root(computation, kept(program.root(computation)));
  }
  program.rearrange(std::move(orders));
}

}  // namespace detail::advice_impl

hlo::module follow(hlo::module program, const advice& change) {
  using namespace detail::advice_impl;
  std::vector<hlo::shardy_annotations> named;
  hlo::shardy_reader shardy(program);
  named.reserve(change.sites.size());
  for (const annotation_site& site : change.sites) named.push_back(shardy[*site.source.id]);

  const std::optional<sharding> plain = change.to ? std::optional(change.to->without_annotations()) : std::nullopt;
  std::vector<bool> is_removed(program.instruction_count());
  for (auto own = named.begin(); const annotation_site& site : change.sites) {
    const instruction_id id = *site.source.id;
    const bool is_named = own->shardings && !own->shardings->empty();
    if (!is_named || program.sharding_of(id) != nullptr) {
      const std::optional<sharding> spelled = with_leaf(program, site, plain);
      program.set_sharding(id, spelled ? std::optional(program.intern(*spelled)) : std::nullopt);
    }
    if (is_named) {
      own->shardings = change.to ? std::vector{*change.to} : std::vector<sharding>();
      program.set_shardy(id, *own);
    }
    is_removed[index_of(id)] = !change.to && tessera::detail::marker_of(program.op_of(id));
    ++own;
  }
  if (std::ranges::count(is_removed, true) > 0) remove_markers(program, is_removed);
  return program;
}

}  // namespace tessera::report
