#include <algorithm>

#include <tessera/spmd/detail/choose/choose_program.hpp>
#include <tessera/spmd/detail/choose/first_choices.hpp>
#include <tessera/spmd/detail/choose/improve_choices.hpp>

namespace tessera::detail {

// Only the sites that changed, and those that share a net with one, are settled. The others choose again as they are
// emitted, when they can also use the versions that the graph does not foresee.
void settle(const choice_graph& problem) {
  graph& flat = problem.choices.flat;
  id_vector<value_id, settled_value>& settled = problem.choices.settled;
  settled = id_vector<value_id, settled_value>(flat.values.size());

  id_vector<net_id, char> is_touched(problem.nets.size());
  for (const site_id id : problem.sites.ids()) {
    if (problem.sites[id].now == problem.sites[id].first) continue;
    for (const port_id each : problem.ports_of(id)) {
      if (problem.ports[each].net) is_touched[*problem.ports[each].net] = 1;
    }
  }
  // An annotated value has a second net, which its users see.
  for (const net_id id : problem.nets.ids())
    settled[problem.nets[id].array].made = problem.ports[problem.nets[id].source].where;

  const auto array_at = [&](const site& at, std::uint32_t index) {
    return problem.nets[*problem.ports[port_id{at.ports.first + index}].net].array;
  };
  for (const site_id id : problem.sites.ids()) {
    const site& at = problem.sites[id];
    const auto is_on_touched_net = [&](port_id each) {
      return problem.ports[each].net && is_touched[*problem.ports[each].net] != 0;
    };
    if (std::ranges::none_of(problem.ports_of(id), is_on_touched_net)) continue;
    if (at.kind == site_kind::op || at.kind == site_kind::hand_over) {
      settled[array_at(at, at.asking_ports)].way = at.now;
      continue;
    }
    for (std::uint32_t index = at.asking_ports; index < at.ports.count; ++index) {
      value& carried = flat.values[array_at(at, index)];
      if (!carried.annotated && at.now != at.first) carried.where = flat.placements.finished(at.now.assignment);
    }
  }
  for (const port_id id : problem.results) {
    const choice_port& each = problem.ports[id];
    if (each.net && !each.broadcast && is_touched[*each.net] != 0)
      settled[problem.nets[*each.net].array].returned = problem.received_at(each);
  }
}

void choose_program(chooser& choices, version_table& versions, const memory_policy& memory) {
  choice_graph problem(choices, memory);
  make_first_choices(problem, versions);
  if (improve_choices(problem)) settle(problem);
}

}  // namespace tessera::detail
