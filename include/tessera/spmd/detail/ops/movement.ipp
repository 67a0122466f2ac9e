// Slices, pads, reversals and uneven reshapes: each tile fetches the interval that it is made of.
//
//   x = |0 1 2 3|4 5 6 7|      x[1:7] = |1 2 3|4 5 6| sends nothing, and x[2:8] = |2 3 4|5 6 7| one element

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <vector>

#include <tessera/spmd/detail/ops/lowerings.hpp>
#include <tessera/spmd/detail/ops/movement.hpp>

namespace tessera::detail {
namespace movement {

/// The dimensions of an op with one moved operand, as one strategy splits them.
struct split_op {
  const graph& flat;
  const node& at;
  placement_id assignment;

  [[nodiscard]] const shape& input() const { return flat.type_of(flat.operands(at)[0]); }
  [[nodiscard]] const shape& output() const { return flat.type_of(flat.results(at)[0]); }
  [[nodiscard]] int count(int dim) const { return flat.placements[assignment].tile_count(dim); }
  [[nodiscard]] bool exchanges(int dim) const {
    return count(dim) > 1 && flat.rule_of(at).kind(dim) == factor_kind::exchanged;
  }
  [[nodiscard]] std::int64_t result_tile(int dim) const { return ceil_div(output()[dim], count(dim)); }
  [[nodiscard]] split_dim along(int dim) const { return split_of(flat, flat.operands(at)[0], assignment, dim); }

  /// Result tile i is made of `length` elements from first + i * step on.
  [[nodiscard]] tile_intervals intervals(int dim, std::int64_t first, std::int64_t step, std::int64_t length) const {
    return {first, step, length,
            result_tile(dim) == 0 ? 0 : static_cast<int>(ceil_div(output()[dim], result_tile(dim)))};
  }
};

/// What the tiles of a slice, a pad or a reversal fetch along a dimension. A pad's interior is put in beforehand.
inline tile_intervals wanted_by(const split_op& cut, int dim) {
  const op& operation = cut.flat.op_of(cut.at);
  const std::int64_t length = cut.result_tile(dim);
  if (const auto* const slice = operation.get_if<slice_op>()) {
    const auto [start, limit, stride] = slice->slice[dim];
    return cut.intervals(dim, start, length * stride, std::max<std::int64_t>(0, ((length - 1) * stride) + 1));
  }
  if (const auto* const pad = operation.get_if<pad_op>())
    return cut.intervals(dim, -pad->padding[dim].low, length, length);
  return cut.intervals(dim, cut.input()[dim] - length, -length, length);
}

inline double halo_price(const chooser& choices, const split_op& cut, int dim) {
  // A slice cuts the other dimensions first, and a pad grows them last.
  shape moved = array_shape(cut.input().type, cut.input().sizes);
  for (int other = 0; other < moved.rank(); ++other) {
    if (other != dim) moved.sizes[other] = std::min(moved[other], cut.output()[other]);
  }
  if (const auto* const pad = cut.flat.op_of(cut.at).get_if<pad_op>()) {
    moved.sizes[dim] = ceil_div(moved[dim], cut.count(dim)) * (pad->padding[dim].interior + 1) * cut.count(dim);
  }
  return halo_cost(choices, moved, cut.assignment, dim, wanted_by(cut, dim));
}

placement_id from_owners(graph& flat, placement_id assignment, int dim) {
  placement partial = flat.placements[assignment].without_dim(dim);
  for (const digit axis : flat.placements[assignment].axes(dim)) partial.add_unreduced(axis);
  return flat.placements.intern(partial, flat.placements.order_of(assignment));
}

struct exchanges {
  double cost = 0;
  std::optional<int> from_owners;  ///< The one dimension of a slice, if any, along which that is cheaper than halos.
};

inline exchanges cheapest_exchanges(chooser& choices, const node& at, const strategy& way) {
  const split_op cut{choices.flat, at, way.assignment};
  small_vector<double, 6> halos(cut.input().rank(), 0.0);
  exchanges best;
  if (at.code == opcode::concatenate) return best;  // Each of its operands has a choice of its own.
  for (int dim = 0; dim < halos.size(); ++dim) {
    if (cut.exchanges(dim)) best.cost += halos[dim] = halo_price(choices, cut, dim);
  }
  if (at.code != opcode::slice || best.cost == 0) return best;
  const value& result = choices.flat.values[choices.flat.results(at)[0]];
  const auto onward = [&](placement_id where) { return choices.cost_of_reshard(result.type, where, result.where); };
  const double from_tiles = onward(way.places.back());
  for (int dim = 0; dim < halos.size(); ++dim) {
    if (halos[dim] == 0) continue;
    double cost = onward(from_owners(choices.flat, way.assignment, dim)) - from_tiles;
    for (int other = 0; other < halos.size(); ++other) cost += other == dim ? 0 : halos[other];
    if (cost < best.cost) best = {cost, dim};
  }
  return best;
}

inline double price_exchanges(chooser& choices, const node& at, const strategy& way) {
  return cheapest_exchanges(choices, at, way).cost;
}

inline bool can_spread(opcode code) noexcept { return code == opcode::pad || code == opcode::concatenate; }

/// Whether the strategy has the operands whole where it splits the result.
inline bool spreads(const strategy& way) noexcept { return way.places.front() != way.places.back(); }

/// A result that is far longer than its operands is not made whole only to be split.
inline strategy without_long_dims(chooser& choices, const node& at, const strategy& chosen) {
  graph& flat = choices.flat;
  const value_id result = flat.results(at)[0];
  const factor_map& rule = flat.rule_of(at);
  const order_id order = flat.placements.order_of(flat.values[result].where);
  const std::optional<placement_id> same = flat.placements.in_order(chosen.assignment, order);
  if (!same || rule.exchanges(flat.placements[*same])) return chosen;
  placement finer = flat.placements[*same];
  for (int dim = 0; dim < rule.factor_count(); ++dim) {
    const auto is_long = [&](value_id id) {
      return flat.type_of(id).rank() > 0 && 2 * flat.type_of(id)[dim] >= flat.type_of(result)[dim];
    };
    if (std::ranges::none_of(flat.operands(at), is_long))
      refine(finer, dim, flat.placements[flat.values[result].where].axes(dim));
  }
  if (finer == flat.placements[*same]) return chosen;
  const int tensor = static_cast<int>(at.operand_count);
  return choices.strategies.spreading(at,
                                      choices.strategies.following(at, tensor, flat.placements.intern(finer, order)));
}

strategy choose_exchanges(chooser& choices, const node& at) {
  if (const strategy* const settled = choices.settled_for(at)) return *settled;
  const std::size_t moved_operands = at.code == opcode::concatenate ? at.operand_count : 1;
  const auto cost = [&](const strategy& way) {
    double sum = price_exchanges(choices, at, way);
    for (std::size_t index = 0; index < moved_operands; ++index) {
      sum += choices.cost_of_tile(choices.flat.operands(at)[index], way.places[index]);
    }
    return sum;
  };
  strategy chosen = choose_strategy(choices, at, price_exchanges);
  const factor_map& rule = choices.flat.rule_of(at);
  for (int dim = 0; dim < rule.factor_count(); ++dim) {
    if (rule.kind(dim) != factor_kind::exchanged || choices.flat.placements[chosen.assignment].axes(dim).empty())
      continue;
    const strategy whole = choices.strategies.without_factor(at, chosen, dim);
    if (cost(whole) <= cost(chosen)) chosen = whole;
  }
  return can_spread(at.code) ? without_long_dims(choices, at, chosen) : chosen;
}

term local_interval(term source, int dim, ordered_axes axes, const tile_intervals& wanted) {
  program_writer& writer = *source.writer;
  const std::int64_t padded_size = source.sizes()[dim] + (2 * wanted.length);
  const element_type type =
      index_type_for(std::abs(wanted.first) + (std::abs(wanted.step) * index_count(axes.digits)) + padded_size);
  local_list starts(source.rank(), writer.integer(type, 0));
  const term padded = pad(source, real_like(source, 0), dim, {wanted.length, wanted.length});
  // A start that is clamped belongs to an interval that has nothing of the array.
  starts[dim] = interval_start(writer, axes, wanted.first + wanted.length, wanted.step, type);
  return dynamic_slice(padded, starts, source.sizes_with(dim, wanted.length));
}

/// A tile of a padded array, from the whole of it along that dimension.
inline term spread(term whole, local_id filler, const split_dim& along, padding_dim padding,
                   const tile_intervals& wanted) {
  if (padding.interior > 0) whole = pad(whole, filler, along.dim, {.interior = padding.interior});
  const term own = local_interval(whole, along.dim, along.axes, wanted);
  const term inside =
      interval_mask(*whole.writer, own.sizes(), along.dim, along.axes, wanted, 0, whole.sizes()[along.dim]);
  return select(inside, own, filler);
}

term read_from_owners(term source, const split_dim& along, slice_dim range) {
  const std::int64_t tile_size = source.sizes()[along.dim];
  const tile_intervals in_tiles{range.start, -tile_size, range.limit - range.start};
  const term read = local_interval(source, along.dim, along.axes, in_tiles);
  const term owned = interval_mask(*source.writer, read.sizes(), along.dim, along.axes, in_tiles, 0, tile_size);
  return slice(only_where_owned(read, owned), along.dim, {0, in_tiles.length, range.stride});
}

/// A run of dimensions on each side of a reshape that have the same elements.
struct dim_group {
  int first_in = 0;
  int end_in = 0;
  int first_out = 0;
  int end_out = 0;
};

/// Each begins with a dimension larger than 1 on both sides.
inline std::vector<dim_group> groups_of(const shape& input, const shape& output) {
  std::vector<dim_group> groups;
  for (int in = 0, out = 0; input.element_count() > 0;) {
    while (in < input.rank() && input[in] == 1) ++in;
    while (out < output.rank() && output[out] == 1) ++out;
    if (in == input.rank()) break;
    dim_group group{in, in + 1, out, out + 1};
    for (std::int64_t taken = input[in], given = output[out]; taken != given;) {
      if (taken < given) {
        taken *= input[group.end_in++];
      } else {
        given *= output[group.end_out++];
      }
    }
    in = group.end_in;
    out = group.end_out;
    groups.push_back(group);
  }
  return groups;
}

inline std::int64_t elements_in(const extents& sizes, int first, int end) {
  return product(std::span(sizes.begin() + first, sizes.begin() + end));
}

// The rule covers tiles that a reshape maps onto tiles. Where it would gather the leading dimension of a group, each
// tile is still one interval of the group's elements, before and after, and only the ends need move. This gives where
// the result then lies, if that is the cheaper way.
inline std::optional<placement_id> reached_by_intervals(chooser& choices, const node& at) {
  graph& flat = choices.flat;
  const value_id operand = flat.operands(at)[0];
  const value& result = flat.values[flat.results(at)[0]];
  const placement_id present = choices.versions.present_place(operand);
  const placement_id kept = choices.strategies.following(at, 0, present).places[0];
  const placement& from = flat.placements[present];
  if (kept == present || flat.placements[kept] == from || !from.unreduced_axes().empty() ||
      is_made_on_demand(flat, operand) || flat.values[operand].manual != result.manual ||
      choices.settled_for(at) != nullptr) {
    return std::nullopt;
  }

  const shape& output = flat.types[result.type];
  placement to = flat.placements[result.manual];
  for (const dim_group& group : groups_of(flat.type_of(operand), output)) {
    if (2 * output[group.first_out] >= from.tile_count(group.first_in))
      to.split(group.first_out, from.axes(group.first_in));
  }
  const bool may_pad = choices.options.padded_tiles || divides_evenly(to, output.sizes);
  if (!may_pad || index_count(to.used_axes()) != index_count(from.used_axes())) return std::nullopt;

  const placement_id reached = flat.placements.intern(to, flat.placements.order_of(present));
  const auto onward = [&](placement_id where) { return choices.cost_of_reshard(result.type, where, result.where); };
  const auto plain = choose_strategy(choices, at).places;
  const bool is_free = result.where == result.manual && !result.annotated;
  if (!is_free && choices.cost_of_tile(operand, plain[0]) + onward(plain[1]) <= onward(reached)) return std::nullopt;
  return reached;
}

}  // namespace movement

forecast forecasts::movement(opcode code) noexcept {
  using namespace detail::movement;
  return {[](chooser& choices, const node& at) {
            const strategy way = choose_exchanges(choices, at);
            const bool has_owners = at.code == opcode::slice && cheapest_exchanges(choices, at, way).from_owners;
            return has_owners ? std::nullopt : std::optional(way);
          },
          [](chooser& choices, const node& at, const strategy& way) {
            const split_op cut{choices.flat, at, way.assignment};
            double sum = 0;
            for (int dim = 0; !spreads(way) && dim < cut.input().rank(); ++dim) {
              if (!cut.exchanges(dim)) continue;
              sum += at.code == opcode::concatenate ? std::numeric_limits<double>::infinity()
                                                    : halo_price(choices, cut, dim);
            }
            return sum;
          },
          can_spread(code)};
}

forecast forecasts::reshape() noexcept {
  return {[](chooser& choices, const node& at) {
    return detail::movement::reached_by_intervals(choices, at) ? std::nullopt
                                                               : std::optional(choose_strategy(choices, at));
  }};
}

void lower_slice(partitioner& context, const node& at) {
  const strategy chosen = movement::choose_exchanges(context.choices, at);
  const movement::split_op cut{context.flat, at, chosen.assignment};
  program_writer& writer = context.writer;
  const slice_op& whole = context.flat.op_of(at).as<slice_op>();
  term part = context.tile_of(context.flat.operands(at)[0], chosen.places[0]);

  slice_op local = whole;
  shape sliced = array_shape(cut.output().type, cut.output().sizes);
  for (int dim = 0; dim < sliced.rank(); ++dim) {
    if (cut.count(dim) > 1) local.slice[dim] = {0, sliced.sizes[dim] = part.sizes()[dim]};
  }
  if (sliced.sizes != part.sizes()) part = writer.restate_as(local, at.source, {&part.id, 1}, sliced);
  const std::optional<int> scattered = movement::cheapest_exchanges(context.choices, at, chosen).from_owners;
  for (int dim = 0; dim < sliced.rank(); ++dim) {
    if (!cut.exchanges(dim) || dim == scattered) continue;
    const tile_intervals wanted = movement::wanted_by(cut, dim);
    split_dim along = cut.along(dim);
    along.size = whole.slice[dim].limit;  // What lies beyond would only land in padding.
    part = slice(fetch_intervals(part, along, wanted), dim, {0, wanted.length, whole.slice[dim].stride});
  }
  if (!scattered) return define_results(context, at, chosen, part);
  context.define(context.flat.results(at)[0],
                 {movement::read_from_owners(part, cut.along(*scattered), whole.slice[*scattered]),
                  movement::from_owners(context.flat, chosen.assignment, *scattered), by_owner});
}

void lower_pad(partitioner& context, const node& at) {
  const strategy chosen = movement::choose_exchanges(context.choices, at);
  const movement::split_op cut{context.flat, at, chosen.assignment};
  program_writer& writer = context.writer;
  local_list operands = operand_tiles(context, at, chosen);
  pad_op local = context.flat.op_of(at).as<pad_op>();
  for (int dim = 0; dim < cut.input().rank(); ++dim) {
    if (!cut.exchanges(dim)) continue;
    const padding_dim padding = std::exchange(local.padding[dim], {});
    split_dim along = cut.along(dim);
    if (movement::spreads(chosen)) {
      operands[0] = movement::spread(writer[operands[0]], operands[1], along, padding, movement::wanted_by(cut, dim));
      continue;
    }
    if (padding.interior > 0 && along.size > 0) {
      operands[0] = pad(writer[operands[0]], operands[1], dim, {0, padding.interior, padding.interior});
      along.size += (along.size - 1) * padding.interior;
    }
    operands[0] = fetch_intervals(writer[operands[0]], along, movement::wanted_by(cut, dim), operands[1]);
  }
  const auto is_none = [](padding_dim each) { return each.low == 0 && each.high == 0 && each.interior == 0; };
  const shape result =
      array_shape(cut.output().type, tile_sizes(context.flat.placements[chosen.assignment], cut.output().sizes));
  define_results(context, at, chosen,
                 std::ranges::all_of(local.padding, is_none) ? writer[operands[0]]
                                                             : writer.restate_as(local, at.source, operands, result));
}

void lower_reverse(partitioner& context, const node& at) {
  const strategy chosen = movement::choose_exchanges(context.choices, at);
  const movement::split_op cut{context.flat, at, chosen.assignment};
  term part = context.tile_of(context.flat.operands(at)[0], chosen.places[0]);
  for (int dim = 0; dim < cut.input().rank(); ++dim) {
    if (!cut.exchanges(dim)) continue;
    part = fetch_intervals(part, cut.along(dim), movement::wanted_by(cut, dim));
  }
  define_results(context, at, chosen, context.writer.restate(at.source, {&part.id, 1}, part.shape()));
}

void lower_reshape(partitioner& context, const node& at) {
  const std::optional<placement_id> reached = movement::reached_by_intervals(context.choices, at);
  if (!reached) return lower_by_rule(context, at);
  const graph& flat = context.flat;
  const value_id operand = flat.operands(at)[0];
  const value_id result = flat.results(at)[0];
  const shape& input = flat.type_of(operand);
  const shape& output = flat.type_of(result);
  const placement_id present = context.versions.present_place(operand);
  const std::vector<movement::dim_group> groups = movement::groups_of(input, output);
  program_writer& writer = context.writer;
  const extents before = tile_sizes(flat.placements[present], input.sizes);
  const extents after = tile_sizes(flat.placements[*reached], output.sizes);
  shape flattened = array_shape(input.type);
  for (const auto& group : groups)
    flattened.sizes.push_back(movement::elements_in(before, group.first_in, group.end_in));
  term part = writer.make(opcode::reshape, {context.tile_of(operand, present)}, flattened);
  for (int dim = 0; dim < flattened.rank(); ++dim) {
    const movement::dim_group& group = groups[dim];
    const std::int64_t length = movement::elements_in(after, group.first_out, group.end_out);
    const split_dim along{dim, movement::elements_in(input.sizes, group.first_in, group.end_in),
                          flat.placements.axes(present, group.first_in)};
    part = fetch_intervals(part, along, {0, length, length});
  }
  context.define(
      result,
      {writer.restate(at.source, {&part.id, 1}, context.tile_shape(flat.values[result].type, *reached)), *reached});
}

}  // namespace tessera::detail
