#include <algorithm>
#include <vector>

#include <tessera/ir/detail/markers.hpp>
#include <tessera/spmd/detail/flatten/schedule.hpp>

namespace tessera::detail {
namespace schedule_impl {

/// The dead nodes that still guide propagation: what a shard group needs, and annotations that nothing uses.
inline std::vector<bool> find_guides(const graph& flat, std::span<const value_id> grouped) {
  std::vector<bool> guides(flat.nodes.size());
  const auto guide = [&](value_id id) { guides[hlo::index_of(flat.values[id].producer)] = true; };
  std::ranges::for_each(grouped, guide);
  for (const node_id id : flat.inspections) guides[hlo::index_of(id)] = true;
  for (std::uint32_t index = flat.nodes.size(); index-- > 0;) {
    const node& at = flat.nodes[node_id{index}];
    if (at.live) continue;
    if (at.kind == node_kind::constraint && flat.producer_of(flat.operands(at)[0]).live &&
        marker_of(flat.op_of(at)) == marker_kind::constraint) {
      guides[index] = true;
    }
    if (guides[index]) std::ranges::for_each(flat.operands(at), guide);
  }
  return guides;
}

}  // namespace schedule_impl

void schedule_live_nodes(graph& flat, std::span<const value_id> grouped) {
  const auto use = [&](value_id id) {
    ++flat.values[id].use_count;
    flat.nodes[flat.values[id].producer].live = true;
  };
  for (std::uint32_t index = 0; index < flat.regions.size(); ++index) {
    std::ranges::for_each(flat.regions[region_id{index}].outputs, use);
  }
  for (std::uint32_t index = flat.nodes.size(); index-- > 0;) {
    const node& at = flat.nodes[node_id{index}];
    if (at.live && at.kind != node_kind::tie) std::ranges::for_each(flat.operands(at), use);
  }
  const std::vector<bool> guides = schedule_impl::find_guides(flat, grouped);
  flat.live_nodes.reserve(flat.nodes.size());
  for (std::uint32_t index = 0; index < flat.nodes.size(); ++index) {
    const node& at = flat.nodes[node_id{index}];
    if (at.live || guides[index]) flat.live_nodes.push_back(node_id{index});
    if (at.is_lowered()) flat.regions[at.region].schedule.push_back(node_id{index});
  }
}

}  // namespace tessera::detail
