#include <algorithm>
#include <cmath>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/sharding/detail/digit_intervals.hpp>
#include <tessera/spmd/detail/choose/windowed_einsum.hpp>
#include <tessera/spmd/detail/halo/halo_cost.hpp>

namespace tessera::detail {
namespace windowed_einsum_impl {

constexpr int max_ring_size = 32;
constexpr int result_tensor = ring_plan::result;

/// The parts of `axes` that are among `allowed`, in their order.
inline axis_list digits_among(axis_span axes, axis_span allowed) {
  axis_list found;
  for (const digit axis : axes) {
    for (const digit other : allowed) {
      const std::optional<digit> part = part_covered_by(axis, other);
      if (part && lies_within(*part, other)) append_axis(found, *part);
    }
  }
  return found;
}

/// `partial` with the ring's digits no longer unreduced.
inline placement finished_along(const placement& partial, axis_span ring) {
  placement taken = partial.without_unreduced();
  for (const digit axis : ring) taken.add_unreduced(axis);
  placement rest = partial.without_unreduced();
  for (const digit axis : digits_among(partial.unreduced_axes(), taken.replicated_axes())) rest.add_unreduced(axis);
  return rest;
}

/// The placement in which a node will probably ask for one of its operands.
inline std::optional<placement_id> wanted_by(chooser& choices, const node& user, value_id operand) {
  const graph& flat = choices.flat;
  if (user.kind == node_kind::constraint) return flat.values[flat.results(user)[0]].where;
  if (user.kind != node_kind::op || !user.rule || flat.results(user).empty()) return std::nullopt;
  const auto index = std::ranges::find(flat.operands(user), operand) - flat.operands(user).begin();
  const strategy chosen = choose_strategy(choices, user);
  return chosen.places[static_cast<std::size_t>(index)];
}

class ring_finder {
 public:
  ring_finder(chooser& choices, const node& at, const std::unordered_set<value_id>& windowed)
      : choices_(choices),
        windowed_(windowed),
        flat_(choices.flat),
        at_(at),
        options_(choices.options.windowed_einsum) {}

  /// A loop that leaves the other two tensors where they are comes before one within the cheapest strategy.
  std::optional<ring_plan> find() {
    if (!may_loop()) return std::nullopt;
    small_vector<placement_id, 3> known;
    for (const value_id id : flat_.tensors(at_)) known.push_back(choices_.versions.present_place(id));
    small_vector<strategy, 12> strategies{choose_strategy(choices_, at_)};
    strategies.append(choices_.strategies.candidates(at_, known));
    for (const strategy& candidate : strategies) {
      if (std::optional<ring_plan> found = best_ring(candidate); found && moves_nothing_else(*found)) return found;
    }
    return best_ring(strategies[0]);
  }

 private:
  [[nodiscard]] value_id tensor(int index) const { return flat_.tensors(at_)[static_cast<std::size_t>(index)]; }
  [[nodiscard]] std::int64_t whole_bytes(int index) const { return flat_.type_of(tensor(index)).byte_size(); }
  [[nodiscard]] placement_id place(const strategy& chosen, int index) const {
    return chosen.places[static_cast<std::size_t>(index)];
  }

  [[nodiscard]] bool may_loop() const {
    if (!choices_.options.reshard.collectives.collective_permute) return false;
    if (whole_bytes(0) == 0 || whole_bytes(1) == 0) return false;
    if (hlo::frontend_attribute(flat_.source.raw_attributes(at_.source), "_xla_collective_matmul") == "none") {
      return false;
    }
    return !options_.one_consumer || std::ranges::none_of(flat_.operands(at_), [&](value_id operand) {
      return std::ranges::any_of(with_reshape_source(flat_, operand),
                                 [&](value_id id) { return windowed_.contains(id); });
    });
  }

  [[nodiscard]] bool is_large_enough(int circulating) const {
    if (options_.min_operand_bytes) return whole_bytes(0) >= *options_.min_operand_bytes - whole_bytes(1);
    return whole_bytes(circulating) >= *options_.min_circulating_bytes;
  }

  bool moves_nothing_else(const ring_plan& found) {
    for (int side = 0; side < 2; ++side) {
      if (side != found.circulating && choices_.cost_of_tile(tensor(side), place(found.chosen, side)) != 0)
        return false;
    }
    const placement_id given = found.circulating == result_tensor ? found.pieces : place(found.chosen, result_tensor);
    return flat_.placements[given].without_unreduced() == flat_.placements[flat_.values[tensor(result_tensor)].where];
  }

  /// Of up to three, the one that takes the place of the largest collective.
  std::optional<ring_plan> best_ring(const strategy& chosen) {
    std::optional<ring_plan> best;
    std::int64_t most_bytes = 0;
    for (int index = 0; index <= result_tensor; ++index) {
      const value& moving = flat_.values[tensor(index)];
      const std::int64_t bytes = flat_.tile_shape(moving.type, place(chosen, index)).byte_size();
      if (bytes <= most_bytes || !is_large_enough(index)) continue;
      if (std::optional<ring_plan> found = index == result_tensor ? scattering(chosen) : gathering(chosen, index)) {
        best = found;
        most_bytes = bytes;
      }
    }
    return best;
  }

  std::optional<ring_plan> gathering(const strategy& chosen, int side) {
    const value_id operand = tensor(side);
    if (is_made_on_demand(choices_.flat, operand) || !splits_free_dim(chosen, 1 - side)) return std::nullopt;
    placement_id now = choices_.versions.present_place(operand);
    if (!flat_.placements[now].unreduced_axes().empty()) now = flat_.values[operand].where;
    std::optional<ring_plan> found = widest_ring(chosen, side, now);
    if (found && !options_.ignore_users && is_gathered_anyway(operand, place(chosen, side))) return std::nullopt;
    return found;
  }

  std::optional<ring_plan> scattering(const strategy& chosen) {
    if (flat_.placements[place(chosen, result_tensor)].unreduced_axes().empty()) return std::nullopt;
    const value& result = flat_.values[tensor(result_tensor)];
    if (const std::optional<placement_id> later = result.annotated ? std::nullopt : wanted_by_all_users()) {
      if (std::optional<ring_plan> found = widest_ring(chosen, result_tensor, *later)) return found;
    }
    return widest_ring(chosen, result_tensor, result.where);
  }

  [[nodiscard]] bool splits_free_dim(const strategy& chosen, int side) const {
    const factor_map& rule = flat_.rule_of(at_);
    return std::ranges::any_of(rule.entries(side), [&](factor_map::entry entry) {
      return flat_.placements[chosen.assignment].tile_count(entry.factor) > 1 &&
             std::ranges::count(rule.entries(1 - side), entry.factor, &factor_map::entry::factor) == 0;
    });
  }

  bool is_gathered_anyway(value_id operand, placement_id whole) {
    return choices_.cost_of_tile(operand, whole) == 0 ||
           std::ranges::any_of(choices_.users_of(operand), [&](node_id user) {
             return &flat_.nodes[user] != &at_ && wants(flat_.nodes[user], operand, whole);
           });
  }

  /// Another dot also counts if it could loop over the operand, whatever its cheapest strategy is.
  bool wants(const node& user, value_id operand, placement_id whole) {
    if (wanted_by(choices_, user, operand) == whole) return true;
    if (user.kind != node_kind::op || user.code != opcode::dot) return false;
    const int side = flat_.operands(user)[0] == operand ? 0 : 1;
    const strategy in_place =
        choices_.strategies.following(user, result_tensor, flat_.values[flat_.results(user)[0]].where);
    return place(in_place, side) == whole &&
           place(in_place, 1 - side) == choices_.versions.present_place(flat_.operands(user)[1 - side]) &&
           !flat_.placements[place(in_place, 1 - side)].without_manual().is_replicated();
  }

  std::optional<placement_id> wanted_by_all_users() {
    std::optional<placement_id> agreed;
    for (const node_id user : choices_.users_of(tensor(result_tensor))) {
      const std::optional<placement_id> wanted = wanted_by(choices_, flat_.nodes[user], tensor(result_tensor));
      if (!wanted || (agreed && agreed != wanted)) return std::nullopt;
      agreed = wanted;
    }
    return agreed;
  }

  /// `split` is where the tensor lies outside the loop. If no one order of devices spells both it and the strategy,
  /// it still offers its tile counts, which a collective-permute reaches.
  std::optional<ring_plan> widest_ring(const strategy& chosen, int circulating, placement_id split) {
    placement_table& table = flat_.placements;
    placement_id whole = place(chosen, circulating);
    order_id order = table.order_of(whole);
    const std::optional<placement_id> respelled =
        table[whole].manual_axes().empty() ? table.in_order(whole, table.order_of(split)) : std::nullopt;
    if (respelled) {
      whole = *respelled;
      order = table.order_of(split);
    } else {
      split = table.in_order(table.tiling_of(split), order).value_or(split);
    }
    const axis_list spare = table[whole].replicated_axes();
    const axis_span allowed = circulating == result_tensor ? table[whole].unreduced_axes() : axis_span(spare);

    std::optional<ring_plan> best;
    for (const auto [dim, factor] : flat_.rule_of(at_).entries(circulating)) {
      axis_list ring = digits_among(table[split].axes(dim), allowed);
      if (flat_.rule_of(at_).kind(factor) == factor_kind::reduced) ring = without_copies(ring, chosen, order);
      const int members = index_count(ring);
      if (members <= (best ? index_count(best->ring) : 1) || members > max_ring_size) continue;
      const placement_id pieces = table.intern(finished_along(table[whole], ring).split(dim, ring), order);
      const ring_plan found{chosen, circulating, dim, factor, ring, pieces};
      if (can_line_up(found)) best = found;
    }
    return best;
  }

  /// The digits of a ring, in that order of devices, along which no tile of the result is repeated. Each member starts
  /// its sum with its own piece, so copies within one ring would be rounded differently.
  axis_list without_copies(const axis_list& ring, const strategy& chosen, order_id order) {
    placement_table& table = flat_.placements;
    const placement_id given = place(chosen, result_tensor);
    if (table[given].replicated_axes().empty()) return ring;
    const std::optional<placement_id> respelled = table.order_of(given) == order ? given : table.in_order(given, order);
    axis_list splitting;
    for (int dim = 0; respelled && dim < table[*respelled].min_rank(); ++dim) {
      for (const digit axis : table[*respelled].axes(dim)) append_axis(splitting, axis);
    }
    return digits_among(ring, splitting);
  }

  /// The pieces of a ring may together be longer than a tile, which then has to shift.
  [[nodiscard]] bool can_line_up(const ring_plan& found) const {
    const shape& whole = flat_.type_of(tensor(found.circulating));
    const std::int64_t length =
        tile_sizes(flat_.placements[found.pieces], whole.sizes)[found.dim] * index_count(found.ring);
    return std::isfinite(
        halo_cost(choices_, whole, place(found.chosen, found.circulating), found.dim, {0, length, length}));
  }

  chooser& choices_;
  const std::unordered_set<value_id>& windowed_;
  graph& flat_;
  const node& at_;
  const windowed_einsum_options& options_;
};

}  // namespace windowed_einsum_impl

std::optional<ring_plan> find_ring(chooser& choices, const node& at, const std::unordered_set<value_id>& windowed) {
  if (!choices.options.windowed_einsum.enabled()) return std::nullopt;
  return windowed_einsum_impl::ring_finder(choices, at, windowed).find();
}

}  // namespace tessera::detail
