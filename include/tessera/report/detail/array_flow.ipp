#include <utility>

#include <tessera/report/detail/array_flow.hpp>

namespace tessera::report::detail {

using hlo::index_of;

array_flow::array_flow(const kernel_program& program)
    : program_(program), successors_(program.arrays.size()), predecessors_(program.arrays.size()) {
  for (const hlo::computation_id id : program.order) {
    for (const kernel& each : program.routines[id].kernels) {
      if (each.has_callees()) {
        link_callees(each);
        continue;
      }
      const std::size_t node = successors_.size();
      kernels_.push_back(&each);
      successors_.emplace_back();
      predecessors_.emplace_back();
      for (const array_read& read : each.reads) link(index_of(read.array), node);
      for (const array_write& write : each.writes) {
        const bool renames = each.kind == kernel_kind::barrier;
        if (write.base) link(index_of(*write.base), renames ? index_of(write.array) : node);
        if (!renames) link(node, index_of(write.array));
      }
    }
  }
}

void array_flow::link(std::size_t from, std::size_t to) {
  if (from < program_.arrays.size() && program_.arrays[array_id{static_cast<std::uint32_t>(from)}].form->rank() == 0)
    return;
  successors_[from].push_back(static_cast<std::uint32_t>(to));
  predecessors_[to].push_back(static_cast<std::uint32_t>(from));
}

void array_flow::link_callees(const kernel& caller) {
  const bool is_loop = caller.kind == kernel_kind::loop;
  const auto callees = program_.source.callees(caller.id);
  auto argument = caller.arguments.begin();
  for (const hlo::computation_id id : is_loop ? callees.last(1) : callees) {
    const routine& callee = program_.routines[id];
    for (const array_id parameter : callee.parameters) {
      if (const std::optional<array_id> given = *argument++) link(index_of(*given), index_of(parameter));
    }
    const array_write* write = caller.writes.begin();
    for (std::size_t leaf = 0; leaf < callee.results.size(); ++leaf) {
      const array_id result = callee.results[leaf];
      if (is_loop && program_.arrays[result].storage == callee.parameters[leaf]) continue;
      if (is_loop) link(index_of(result), index_of(callee.parameters[leaf]));
      link(index_of(result), index_of(write++->array));
    }
  }
}

array_flow::array_set array_flow::reach(std::span<const array_id> starts, direction way,
                                        const std::function<bool(const kernel&)>& passes) const {
  const auto& edges = way == direction::forwards ? successors_ : predecessors_;
  const std::uint32_t array_count = program_.arrays.size();
  array_set reached(array_count);
  std::vector<bool> is_seen(edges.size());
  std::vector<std::uint32_t> pending;
  for (const array_id id : starts) pending.push_back(static_cast<std::uint32_t>(id));
  while (!pending.empty()) {
    const std::uint32_t node = pending.back();
    pending.pop_back();
    if (is_seen[node] || (node >= array_count && !passes(*kernels_[node - array_count]))) continue;
    is_seen[node] = true;
    if (node < array_count) reached[array_id{node}] = 1;
    pending.insert(pending.end(), edges[node].begin(), edges[node].end());
  }
  return reached;
}

std::vector<array_id> array_flow::ends_of(direction way, const std::function<bool(const kernel&)>& chosen) const {
  const auto& edges = way == direction::forwards ? successors_ : predecessors_;
  std::vector<array_id> found;
  for (std::size_t node = program_.arrays.size(); const kernel* each : kernels_) {
    for (int index = 0; index < edges[node].size() && chosen(*each); ++index)
      found.push_back(array_id{edges[node][index]});
    ++node;
  }
  return found;
}

}  // namespace tessera::report::detail
