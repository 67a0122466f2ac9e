// The lowering that most ops need: choose a strategy, reshard the operands for it, and run the op itself on the tiles.
//
//   f32[8,4] dot(f32[8,6], f32[6,4]), with the 6 split 2 ways    is    f32[8,4] dot(f32[8,3], f32[3,4]), unreduced

#include <algorithm>
#include <limits>

#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace by_rule_impl {

/// Partial results must not take in padding, and between them must take in an initial value only once.
inline void guard_partial_results(partitioner& context, const node& at, const strategy& chosen, local_list& operands) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const factor_map& rule = flat.rule_of(at);

  for (int index = 0; index < operands.size(); ++index) {
    for (const auto [dim, factor] : rule.entries(index)) {
      if (rule.kind(factor) != factor_kind::reduced) continue;
      const split_dim along{dim, rule.size(factor), flat.placements.axes(chosen.assignment, factor)};
      operands[index] = neutral_padding(writer[operands[index]], along, rule.combiner());
    }
  }
  if (is_idempotent(rule.combiner())) return;
  const auto count_once = [&](int index) {
    if (is_identity_of(rule.combiner(), flat, flat.operands(at)[index])) return;
    operands[index] =
        on_first_device(writer[operands[index]], flat.placements.unreduced_axes(chosen.places.back()), rule.combiner());
  };
  if (at.code == opcode::reduce) count_once(1);
  std::ranges::for_each(rule.initial_operands(), count_once);
}

}  // namespace by_rule_impl

forecast forecasts::by_rule() noexcept {
  return {[](chooser& choices, const node& at) { return std::optional(choose_strategy(choices, at)); }};
}

forecast forecasts::unless_exchanging() noexcept {
  return {by_rule().choose, [](chooser& choices, const node& at, const strategy& way) {
            const bool exchanges = choices.flat.rule_of(at).exchanges(choices.flat.placements[way.assignment]);
            return exchanges ? std::numeric_limits<double>::infinity() : 0;
          }};
}

void lower_by_rule(partitioner& context, const node& at) {
  if (lower_linear(context, at)) return;
  strategy chosen = choose_strategy(context.choices, at);
  if (is_collective(at.code)) chosen = context.choices.strategies.within_groups(at, chosen);
  define_results(context, at, chosen, run_on_tiles(context, at, chosen), context.flat.rule_of(at).combiner());
}

void define_results(partitioner& context, const node& at, const strategy& chosen, local_id made,
                    std::optional<opcode> combiner) {
  const auto results = context.flat.results(at);
  const bool is_tuple = context.writer.shape_of(made).is_tuple();
  for (std::size_t index = 0; index < results.size(); ++index) {
    const placement_id where = chosen.places[at.operand_count + index];
    const local_id part = is_tuple ? context.writer.tuple_element(made, static_cast<int>(index)).id : made;
    context.define(results[index], {part, where, combiner});
  }
}

local_list operand_tiles(partitioner& context, const node& at, const strategy& chosen) {
  local_list operands;
  for (const value_id operand : context.flat.operands(at)) {
    operands.push_back(context.tile_of(operand, chosen.places[operands.size()]));
  }
  return operands;
}

element_type partial_type(const graph& flat, const node& at) {
  const element_type type = flat.type_of(flat.results(at)[0]).type;
  // A kernel of the user's gives what it gives, and that algorithm asks for a narrow sum.
  const std::string_view algorithm =
      hlo::find_attribute(flat.source.raw_attributes(at.source), "algorithm").value_or("");
  if (is_opaque(at.code) || algorithm == "dot_f16_f16_f16") return type;
  return type_of_parts(flat.rule_of(at).combiner(), type);
}

shape result_tiles(const graph& flat, const node& at, const strategy& chosen) {
  shape all;
  for (std::size_t index = at.operand_count; index < at.tensors.count; ++index) {
    all.elements.push_back(flat.tile_shape(flat.values[flat.tensors(at)[index]].type, chosen.places[index]));
  }
  return all;
}

shape result_tile_shape(partitioner& context, const node& at, const strategy& chosen) {
  const placement& where = context.flat.placements[chosen.places.back()];
  const shape& whole = context.flat.type_of(context.flat.results(at).back());
  return array_shape(where.unreduced_axes().empty() ? whole.type : partial_type(context.flat, at),
                     tile_sizes(where, whole.sizes));
}

term run_on_tiles(partitioner& context, const node& at, const strategy& chosen) {
  return run_on_tiles(context, at, chosen, operand_tiles(context, at, chosen));
}

term run_on_tiles(partitioner& context, const node& at, const strategy& chosen, local_list operands) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  if (at.kind == node_kind::constraint) return writer[operands[0]];
  if (flat.rule_of(at).reduces()) by_rule_impl::guard_partial_results(context, at, chosen, operands);

  if (flat.source.shape_of(at.source).is_tuple())
    return writer.restate(at.source, operands, result_tiles(flat, at, chosen));
  hlo::shape_id result =
      context.tile_shape(flat.values[flat.tensors(at)[at.operand_count]].type, chosen.places[at.operand_count]);
  if (needs_wider_parts(flat.rule_of(at).combiner(), writer.output()[result].type)) {
    const shape local = result_tile_shape(context, at, chosen);
    // A product gives the wider type by itself.
    if (local.type != writer.output()[result].type && !is_product(at.code)) {
      for (local_id& operand : operands) operand = convert(writer[operand], local.type);
    }
    result = writer.output().intern(local);
  }
  if (const auto* iota = flat.op_of(at).get_if<iota_op>()) {
    const ordered_axes axes = flat.placements.axes(chosen.places[0], iota->iota_dimension);
    const shape& local = writer.output()[result];
    if (!axes.digits.empty()) return convert(global_index(writer, local.sizes, iota->iota_dimension, axes), local.type);
  }
  if (at.code == opcode::reshape && writer.output().shape_id_of(operands[0]) == result) return writer[operands[0]];
  return writer.restate(at.source, operands, result);
}

}  // namespace tessera::detail
