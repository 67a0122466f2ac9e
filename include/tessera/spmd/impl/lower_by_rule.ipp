#include <algorithm>
#include <limits>

#include <tessera/hlo/combiner.hpp>
#include <tessera/ir/constant.hpp>
#include <tessera/spmd/detail/partitioner.hpp>
#include <tessera/spmd/device_index.hpp>

namespace tessera::detail {

void partitioner::lower_by_rule(const node& at) {
  const auto results = graph_.results(at);
  if (at.code == opcode::copy) {
    const placement_id where = graph_.values[results[0]].where;
    add_version(results[0], tile_of(graph_.operands(at)[0], where), where);
    return;
  }
  const std::optional<strategy> linear = keep_unreduced(at);
  const strategy chosen = linear ? *linear : choose_strategy(at);
  const opcode combiner =
      linear ? versions_[*states_[graph_.operands(at)[0]].first].combiner : graph_.rule_of(at).combiner();
  const tile made = run_on_tiles(at, chosen);
  const bool is_tuple = graph_.source.shape_of(at.source).is_tuple();
  for (std::size_t index = 0; index < results.size(); ++index) {
    define(results[index], is_tuple ? writer_.tuple_element(made, static_cast<int>(index)) : made,
           strategist_.placements_of(chosen)[at.operand_count + index], combiner);
  }
}

// By bytes, then by redundant arithmetic, which also leaves the smallest tiles.
strategy partitioner::choose_strategy(const node& at) {
  const auto tensors = graph_.tensors(at);
  const placement_id wanted = graph_.values[tensors[at.operand_count]].where;
  small_vector<placement_id, 4> known;
  bool all_alike = graph_.rule_of(at).is_pointwise();
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const value_id id = tensors[index];
    const bool exists = index < at.operand_count && !is_made_on_demand(id);
    known.push_back(exists ? versions_[*states_[id].first].where : graph_.values[id].where);
    all_alike = all_alike && (known.back() == wanted || graph_.values[id].constant_depth > 0);
  }
  if (all_alike) return strategist_.following(at, static_cast<int>(at.operand_count), wanted);

  const std::span<const strategy> candidates = strategist_.candidates(at, known);
  strategy best = candidates[0];
  double least = std::numeric_limits<double>::infinity();
  for (const strategy& candidate : candidates.size() > 1 ? candidates : candidates.first(0)) {
    double cost = 0;
    for (std::size_t index = 0; index < tensors.size() && cost <= least; ++index) {
      const value& tensor = graph_.values[tensors[index]];
      const placement_id where = strategist_.placements_of(candidate)[index];
      cost += index < at.operand_count ? cost_of_tile(tensors[index], where)
                                       : strategist_.reshard_cost(tensor.type, where, tensor.where);
    }
    if (cost < least || (cost == least && candidate.parallelism > best.parallelism)) {
      best = candidate;
      least = cost;
    }
  }
  return best;
}

// A linear op of partial results gives partial results. Finishing those instead is one collective in place of
// several, or one of a smaller array, or lets a later op ask for a reduce-scatter.
std::optional<strategy> partitioner::keep_unreduced(const node& at) {
  const bool renames = at.code == opcode::reshape || at.code == opcode::transpose;
  const bool is_sum = at.code == opcode::add || at.code == opcode::subtract || at.code == opcode::negate;
  if (!renames && !is_sum && at.code != opcode::reduce) return std::nullopt;

  const auto partial_operands = graph_.operands(at).first(is_sum ? at.operand_count : 1);
  const std::optional<std::uint32_t> first = states_[partial_operands[0]].first;
  if (!first || graph_.placements[versions_[*first].where].unreduced_axes().empty()) return std::nullopt;
  const version partial = versions_[*first];
  for (const value_id operand : partial_operands) {
    const version* const alike = find_version(operand, partial.where);
    if (graph_.values[operand].use_count != 1 || alike == nullptr || alike->combiner != partial.combiner) {
      return std::nullopt;
    }
  }
  if (is_sum && partial.combiner != opcode::add) return std::nullopt;
  if (at.code == opcode::reduce && !starts_from_identity(at, partial.combiner)) return std::nullopt;
  return strategist_.passing_unreduced(at, static_cast<int>(partial_operands.size()), partial.where);
}

bool partitioner::starts_from_identity(const node& reduce, opcode combiner) const {
  if (reduce.operand_count != 2 ||
      hlo::combiner_of(graph_.source, graph_.source.callees(reduce.source)[0]) != combiner) {
    return false;
  }
  const value_id start = graph_.operands(reduce)[1];
  const node& producer = graph_.nodes[graph_.values[start].producer];
  return producer.code == opcode::constant && graph_.op_of(producer).as<constant_op>().bytes ==
                                                  identity_constant(combiner, graph_.type_of(start).type).bytes;
}

partitioner::tile partitioner::run_on_tiles(const node& at, const strategy& chosen) {
  const auto tensors = graph_.tensors(at);
  const auto placement_at = [&](std::size_t index) { return strategist_.placements_of(chosen)[index]; };
  const auto shape_at = [&](std::size_t index) {
    return tile_shape(graph_.values[tensors[index]].type, placement_at(index));
  };
  tiles operands;
  for (std::size_t index = 0; index < at.operand_count; ++index) {
    operands.push_back(tile_of(tensors[index], placement_at(index)));
  }
  if (at.code == opcode::copy) return operands[0];
  if (graph_.rule_of(at).reduces() && !failure_) guard_partial_results(at, chosen, operands);

  if (graph_.source.shape_of(at.source).is_tuple()) {
    shape results;
    for (std::size_t index = at.operand_count; index < tensors.size(); ++index) {
      results.elements.push_back(writer_.output()[shape_at(index)]);
    }
    return writer_.restate(at.source, operands, writer_.output().intern(results));
  }
  const hlo::shape_id result = shape_at(at.operand_count);
  if (at.code == opcode::iota) {
    const int dim = graph_.op_of(at).as<iota_op>().iota_dimension;
    const axis_span axes = graph_.placements[placement_at(0)].axes(dim);
    if (!axes.empty()) {
      const shape& local = writer_.output()[result];
      const tile indices = global_index(local.sizes, dim, axes);
      return writer_.shape_of(indices).type == local.type ? indices : writer_.make(opcode::convert, {indices}, local);
    }
  }
  if (at.code == opcode::reshape && writer_.output().shape_id_of(operands[0]) == result) return operands[0];
  return writer_.restate(at.source, operands, result);
}

// Partial results must not take in padding, and between them must take in a reduce's initial value only once.
void partitioner::guard_partial_results(const node& at, const strategy& chosen, tiles& operands) {
  const factor_map& rule = graph_.rule_of(at);
  const placement& assignment = graph_.placements[chosen.assignment];
  const auto identity_for = [&](tile operand) {
    const element_type type = writer_.shape_of(operand).type;
    return writer_.make(identity_constant(rule.combiner(), type), {}, array_shape(type));
  };
  for (int index = 0; index < operands.size(); ++index) {
    for (const auto [dim, factor] : rule.entries(index)) {
      if (rule.kind(factor) != factor_kind::reduced || rule.size(factor) % assignment.tile_count(factor) == 0) continue;
      operands[index] =
          mask_padding(operands[index], rule.size(factor), dim, assignment.axes(factor), identity_for(operands[index]));
    }
  }

  if (at.code != opcode::reduce) return;
  const axis_span partial = graph_.placements[strategist_.placements_of(chosen).back()].unreduced_axes();
  const bool idempotent =
      rule.combiner() != opcode::add && rule.combiner() != opcode::multiply && rule.combiner() != opcode::xor_;
  if (partial.empty() || idempotent || starts_from_identity(at, rule.combiner())) return;
  const tile position = emit_index_along(writer_, partial, graph_.device_count, 1);
  const shape& index_type = writer_.shape_of(position);
  const tile zero = writer_.make(scalar_constant(index_type.type, 0), {}, index_type);
  const tile is_first =
      writer_.make(compare_op{comparison_direction::eq}, {position, zero}, array_shape(element_type::pred));
  operands[1] =
      writer_.make(opcode::select, {is_first, operands[1], identity_for(operands[1])}, writer_.shape_of(operands[1]));
}

partitioner::tile partitioner::global_index(const extents& sizes, int dim, axis_span axes) {
  tile start = emit_index_along(writer_, axes, graph_.device_count, sizes[dim]);
  const bool is_long = sizes[dim] > std::numeric_limits<std::int32_t>::max() / index_count(axes);
  const shape indices = array_shape(is_long ? element_type::s64 : element_type::s32, sizes);
  if (writer_.shape_of(start).type != indices.type)
    start = writer_.make(opcode::convert, {start}, array_shape(indices.type));
  return writer_.make(opcode::add, {writer_.make(iota_op{dim}, {}, indices), writer_.splat(start, indices)}, indices);
}

partitioner::tile partitioner::mask_padding(tile padded, std::int64_t size, int dim, axis_span axes, tile filler) {
  const shape& local = writer_.shape_of(padded);
  const tile indices = global_index(local.sizes, dim, axes);
  const shape& index_type = writer_.shape_of(indices);
  const tile limit = writer_.make(integer_constant(index_type.type, {&size, 1}), {}, array_shape(index_type.type));
  const tile is_real = writer_.make(compare_op{comparison_direction::lt}, {indices, writer_.splat(limit, index_type)},
                                    array_shape(element_type::pred, local.sizes));
  return writer_.make(opcode::select, {is_real, padded, writer_.splat(filler, local)}, local);
}

}  // namespace tessera::detail
