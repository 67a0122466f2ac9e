#include <limits>

#include <tessera/spmd/detail/choose/choose_strategy.hpp>
#include <tessera/spmd/detail/choose/passing.hpp>

namespace tessera::detail {

strategy choose_strategy(chooser& choices, const node& at, exchange_pricer exchanges) {
  if (const strategy* const settled = choices.settled_for(at)) return *settled;
  const graph& flat = choices.flat;
  strategy_table& strategies = choices.strategies;
  const auto tensors = flat.tensors(at);
  const placement_id wanted = flat.values[tensors[at.operand_count]].where;
  small_vector<placement_id, 4> known;
  bool all_alike = flat.rule_of(at).is_pointwise();
  for (const value_id id : tensors) {
    known.push_back(choices.versions.present_place(id));
    all_alike = all_alike && (known.back() == wanted || flat.values[id].constant_depth > 0);
  }
  if (all_alike) return strategies.following(at, static_cast<int>(at.operand_count), wanted);

  const std::span<const strategy> candidates = strategies.candidates(at, known);
  strategy best = candidates[0];
  if (candidates.size() == 1) return best;
  const std::optional<opcode> combiner = combiner_of_results(flat, at);
  double least = std::numeric_limits<double>::infinity();
  for (const strategy& candidate : candidates) {
    double cost = 0;
    for (std::size_t index = 0; index < tensors.size() && cost <= least; ++index) {
      const value& tensor = flat.values[tensors[index]];
      const placement_id where = candidate.places[index];
      cost += index < at.operand_count
                  ? choices.cost_of_tile(tensors[index], where)
                  : choices.cost_of_reshard(tensor.type, version{{}, where, combiner}, tensor.where);
    }
    if (exchanges != nullptr && cost <= least) cost += exchanges(choices, at, candidate);
    if (cost < least || (cost == least && candidate.parallelism > best.parallelism)) {
      best = candidate;
      least = cost;
    }
  }
  return best;
}

}  // namespace tessera::detail
