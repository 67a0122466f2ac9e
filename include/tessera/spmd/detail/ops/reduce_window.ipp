// A reduce-window on tiles. Along a split dimension it takes halos, unless its window is as long as the array. One
// such window leaves partial results. A running total is kept within each tile, and only the tiles' totals travel:
//
//   tiles      |1 2 3|4 5 6|     within each     |1 3 6|4 9 15|     and with the totals before    |1 3 6|10 15 21|

#include <algorithm>
#include <limits>
#include <utility>

#include <tessera/hlo/combiner.hpp>
#include <tessera/spmd/detail/halo/window_halo.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace reduce_window_impl {

struct running_total {
  int dim = 0;
  bool reversed = false;
};

/// Whether the window at each index holds all elements up to it, or all from it on.
inline bool is_running(const window_dim& window, std::int64_t size) noexcept {
  const auto [narrow, wide] = std::minmax(window.padding_low, window.padding_high);
  return window.size >= size && narrow == 0 && wide == window.size - 1 && window.stride == 1 &&
         window.base_dilation == 1 && window.window_dilation == 1;
}

inline bool splits_windows(const factor_map& rule, const placement& assignment) noexcept {
  return std::ranges::any_of(rule.entries(0), [&](factor_map::entry each) {
    return rule.kind(each.factor) != factor_kind::parallel && assignment.tile_count(each.factor) > 1;
  });
}

/// The op for one tile, and what must be done around it.
struct local_windows {
  reduce_window_op pool;
  dim_list masked;  ///< The dimensions whose padding would otherwise reach the results.
  small_vector<running_total, 2> totals;
  small_vector<window_input, 3> halos;  ///< They point into `pool`.
};

inline void fit_to_tiles(local_windows& local, const graph& flat, const node& at, const placement& where,
                         bool has_combiner) {
  const factor_map& rule = flat.rule_of(at);
  for (const auto [dim, factor] : rule.entries(0)) {
    const int count = where.tile_count(dim);
    if (count == 1 || rule.kind(factor) == factor_kind::parallel) continue;
    window_dim& window = local.pool.window[static_cast<std::size_t>(dim)];
    const std::int64_t size = flat.type_of(flat.operands(at)[0])[dim];
    if (rule.kind(factor) == factor_kind::reduced) {
      window.size = ceil_div(size, count);
      local.masked.push_back(dim);
    } else if (has_combiner && is_running(window, size)) {
      const bool reversed = window.padding_low == 0;
      window.size = ceil_div(size, count);
      (reversed ? window.padding_high : window.padding_low) = window.size - 1;
      if (reversed) local.masked.push_back(dim);
      local.totals.push_back({dim, reversed});
    } else {
      local.halos.push_back({dim, covered_by_tiles(window, rule.size(factor), count), &window});
    }
  }
}

/// Running totals within each tile become those of the whole array.
inline term carry_totals(partitioner& context, const node& at, version within, running_total along) {
  graph& flat = context.flat;
  program_writer& writer = context.writer;
  const auto [dim, reversed] = along;
  const term local = writer[within.instruction];
  shape totals = array_shape(local.type(), flat.type_of(flat.results(at)[0]).sizes);
  totals.sizes[dim] = flat.placements[within.where].tile_count(dim);
  const std::int64_t last = reversed ? 0 : local.sizes()[dim] - 1;
  const version own_total{slice(local, dim, {last, last + 1}), within.where};
  const placement_id unsplit = flat.placements.without_dim(within.where, dim);
  const term all_totals = reshard_tile(context, at, flat.types.intern(totals), own_total, unsplit);

  const term counts = compare(reversed ? comparison_direction::gt : comparison_direction::lt,
                              global_index(writer, all_totals.sizes(), dim, {}),
                              own_index(writer, flat.placements.axes(within.where, dim)));
  const term identity = writer.neutral(*within.combiner, local.type());
  const term carry = reduce(*within.combiner, select(counts, all_totals, identity), identity, {dim});
  return apply(*within.combiner, repeat(carry, dim, local.sizes()[dim]), local);
}

/// A reducer of the program's own has no known identity to fill padding and holes with. Its initial value will do
/// only if taking that in twice changes nothing.
inline strategy without_fillers(chooser& choices, const node& at, strategy chosen) {
  const graph& flat = choices.flat;
  const hlo::computation_id reducer = flat.source.callees(at.source)[0];
  if (hlo::combiner_of(flat.source, reducer) || only_chooses(flat.source, reducer)) return chosen;
  for (const auto [dim, factor] : flat.rule_of(at).entries(0)) {
    const window_dim& window = flat.op_of(at).as<reduce_window_op>().window[static_cast<std::size_t>(dim)];
    if (window.padding_low > 0 || window.padding_high > 0 || window.base_dilation > 1) {
      chosen = choices.strategies.without_factor(at, chosen, factor);
    }
  }
  return chosen;
}

/// Calls `use` with the halos that the first input needs under the strategy.
template <class Use>
auto with_halos(chooser& choices, const node& at, const strategy& way, Use use) {
  const graph& flat = choices.flat;
  local_windows local{.pool = flat.op_of(at).as<reduce_window_op>()};
  const bool has_combiner = hlo::combiner_of(flat.source, flat.source.callees(at.source)[0]).has_value();
  fit_to_tiles(local, flat, at, flat.placements[way.places[0]], has_combiner);
  return use(choices, flat.operands(at)[0], way.places[0], local.halos);
}

inline strategy choose(chooser& choices, const node& at) {
  const exchange_pricer halos = [](chooser& known, const node& pool, const strategy& way) {
    return with_halos(known, pool, way, cost_of_halos);
  };
  return without_fillers(choices, at, choose_strategy(choices, at, halos));
}

}  // namespace reduce_window_impl

forecast forecasts::reduce_window() noexcept {
  using namespace reduce_window_impl;
  return {[](chooser& choices, const node& at) {
            const strategy way = choose(choices, at);
            return with_halos(choices, at, way, takes_halos) ? std::optional(way) : std::nullopt;
          },
          [](chooser& choices, const node& at, const strategy& way) {
            if (without_fillers(choices, at, way) != way) return std::numeric_limits<double>::infinity();
            return with_halos(choices, at, way, cost_of_exchange) *
                   static_cast<double>(choices.flat.results(at).size());
          }};
}

void lower_reduce_window(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const strategy chosen = reduce_window_impl::choose(context.choices, at);
  const auto places = chosen.places;
  const small_vector<value_id, 4> tensors(flat.tensors(at));
  const int count = tensors.size() / 3;  // Of inputs, of initial values and of results.
  const std::optional<opcode> combiner = hlo::combiner_of(flat.source, flat.source.callees(at.source)[0]);

  if (!reduce_window_impl::splits_windows(flat.rule_of(at), flat.placements[chosen.assignment])) {
    define_results(context, at, chosen, run_on_tiles(context, at, chosen));
    return;
  }

  reduce_window_impl::local_windows local;
  local_list operands(2 * count, local_id{});
  shape results;
  for (int index = 0; index < count; ++index) {
    local = {.pool = flat.op_of(at).as<reduce_window_op>()};  // Afresh, since taking halos changes the window.
    reduce_window_impl::fit_to_tiles(local, flat, at, flat.placements[places[index]], combiner.has_value());
    const shape& whole = flat.type_of(tensors[index]);
    operands[count + index] = context.tile_of(tensors[count + index], places[count + index]);
    // The initial value is meant to be an identity. Where the true one is known, one that is not still counts once.
    const term filler = combiner ? writer.neutral(*combiner, whole.type) : writer[operands[count + index]];
    operands[index] = tile_with_halos(context, tensors[index], places[index], local.halos, filler);
    for (const int dim : local.masked) {
      operands[index] =
          mask_padding(writer[operands[index]], split_of(flat, tensors[index], places[index], dim), filler);
    }
    const type_id type = flat.values[tensors[(2 * count) + index]].type;
    results.elements.push_back(flat.tile_shape(type, places.back()));
  }
  if (!combiner) {
    const shape& result = flat.source.shape_of(at.source).is_tuple() ? results : results.elements[0];
    define_results(context, at, chosen, writer.restate_as(local.pool, at.source, operands, result));
    return;
  }

  shape result = results.elements[0];
  const bool is_partial = !flat.placements[places[2]].unreduced_axes().empty();
  if (is_partial || !local.totals.empty()) result.type = type_of_parts(*combiner, result.type);
  for (local_id& operand : operands) operand = convert(writer[operand], result.type);
  std::optional<local_id> late_start;
  if (!is_identity_of(*combiner, flat, tensors[1])) {
    operands[1] = on_first_device(writer[operands[1]], flat.placements.unreduced_axes(places[2]), *combiner);
    if (!local.totals.empty()) late_start = std::exchange(operands[1], writer.neutral(*combiner, result.type).id);
  }
  term made = writer.restate_as(local.pool, at.source, operands, result);
  for (const reduce_window_impl::running_total along : local.totals) {
    made = reduce_window_impl::carry_totals(context, at, {made, places[2], combiner}, along);
  }
  if (late_start) made = apply(*combiner, writer[*late_start], made);
  define_results(context, at, chosen, is_partial ? made : convert(made, results.elements[0].type), combiner);
}

}  // namespace tessera::detail
