// All that a choice may look at: the graph, the tiles made so far, and what it would cost to make another. There is no
// writer here, so a function that takes a `chooser` emits nothing. It changes only memos and tables of interned values.
//
// A cost is the planner's (reshard/plan.hpp): bytes that a device receives plus a price for each step, or with a
// machine, seconds. Halos are priced in the same unit by `halo_cost`, in ../halo/.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tessera/spmd/detail/choose/strategy.hpp>
#include <tessera/spmd/detail/graph/versions.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {

/// A plan, and the digits along which the array is then to become a partial sum by being zero on all devices but one.
struct planned_reshard {
  result<reshard_plan> plan;
  axis_list newly_unreduced;
};

/// What the choice for the whole program has decided about a value.
struct settled_value {
  std::optional<placement_id> made;      ///< Where it expects the value's op to give it.
  std::optional<strategy> way;           ///< Of that op, if this is its first result.
  std::optional<placement_id> returned;  ///< If the program returns it.
};

class chooser {
 public:
  chooser(graph& propagated, const spmd_options& how, const version_table& made)
      : flat(propagated), options(how), versions(made), strategies(propagated) {}

  graph& flat;
  const spmd_options& options;
  const version_table& versions;
  strategy_table strategies;
  id_vector<value_id, settled_value> settled;  ///< Empty if every op is left to choose for itself.

  /// Null if the op is left to choose for itself. So it is too if an operand does not lie as was expected, which the
  /// lowering of an earlier op may bring about.
  [[nodiscard]] const strategy* settled_for(const node& at) const;

  /// Where an op that only hands `operand` on as `result`, as a barrier does, is to do that.
  [[nodiscard]] placement_id handing_on(value_id operand, value_id result) const;

  /// Where the program is to return the value, if nothing outside binds it.
  [[nodiscard]] placement_id returning(value_id id) const;

  [[nodiscard]] std::int64_t tile_bytes(type_id type, placement_id where);

  /// Of getting the value's tile under `wanted` now, by the way that partitioner::tile_of would take.
  [[nodiscard]] double cost_of_tile(value_id id, placement_id wanted);

  /// Infinite where the planner has no plan.
  [[nodiscard]] double cost_of_reshard(type_id type, placement_id from, placement_id to);

  /// The same for parts that may have to travel in a wider type.
  [[nodiscard]] double cost_of_reshard(type_id type, const version& from, placement_id to);

  /// The version from which `wanted` is cheapest, and its cost.
  /// Requires: the value has one.
  [[nodiscard]] std::pair<version, double> cheapest_version(value_id id, placement_id wanted);

  /// Whether a region's input is to be resharded before the region, which for a loop means once.
  [[nodiscard]] bool reshards_outside(value_id input, placement_id wanted);

  /// By how many bytes the value's tile under `wanted` is larger than its propagated one.
  [[nodiscard]] std::int64_t growth(value_id id, placement_id wanted);

  /// `wanted` without the manual digits that only the value's user has.
  [[nodiscard]] placement_id in_own_scope(value_id id, placement_id wanted);

  /// `keeps_parts` says that both sides combine their unreduced parts alike, so that those may stay as they are.
  [[nodiscard]] planned_reshard plan(type_id type, placement_id from, placement_id to, bool keeps_parts);

  /// The type in which an array travels: wider than its own, if its parts are to be combined on the way.
  [[nodiscard]] type_id type_to_send(type_id type, const version& from, placement_id to, bool keeps_parts);

  /// The value's live users, `node_kind::tie` included, with one entry for each use. The first call looks through the
  /// whole graph.
  [[nodiscard]] std::span<const node_id> users_of(value_id id);

 private:
  [[nodiscard]] bool lies_as_expected(value_id id) const;

  short_memo<double> costs_;
  short_memo<std::int64_t> tile_bytes_;
  std::optional<std::unordered_map<value_id, std::vector<node_id>>> users_;
};

}  // namespace tessera::detail
