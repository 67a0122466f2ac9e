#include <algorithm>

#include <tessera/spmd/detail/graph/carried.hpp>

namespace tessera::detail {

small_vector<carried_value, 8> carried_by(const graph& flat, const node& loop) {
  const region& condition = flat.regions[loop.first_region];
  const region& body = flat.regions[nth_region(loop.first_region, 1)];
  const auto has_one_use = [&](value_id id) { return flat.values[id].use_count == 1 && !flat.values[id].annotated; };
  small_vector<carried_value, 8> found;
  for (std::size_t leaf = 0; leaf < body.inputs.size(); ++leaf) {
    if (!flat.values[body.inputs[leaf]].carried) continue;
    carried_value each{condition.inputs[leaf], body.inputs[leaf], body.outputs[found.size()],
                       flat.results(loop)[found.size()]};
    const node& sum = flat.producer_of(each.next);
    each.only_accumulates = has_one_use(each.in_body) && flat.values[each.in_condition].use_count == 0 &&
                            sum.code == opcode::add && has_one_use(each.next) &&
                            std::ranges::count(flat.operands(sum), each.in_body) == 1;
    found.push_back(each);
  }
  return found;
}

}  // namespace tessera::detail
