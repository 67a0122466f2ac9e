#include <algorithm>
#include <array>

#include <tessera/spmd/detail/choose/passing.hpp>
#include <tessera/spmd/detail/propagate/linearity.hpp>

namespace tessera::detail {
namespace passing_impl {

// A plain addition of up to so many split sums counts as one sum.
constexpr int max_added_sums = 8;

enum class linear_op { none, renaming, sum, difference, reduction, scaling, widening };

constexpr linear_op kind_of(opcode code) noexcept {
  switch (code) {
    case opcode::add: return linear_op::sum;
    case opcode::negate:
    case opcode::subtract: return linear_op::difference;
    case opcode::reduce: return linear_op::reduction;
    case opcode::multiply:
    case opcode::divide: return linear_op::scaling;
    case opcode::convert: return linear_op::widening;
    default: return renames_dimensions(code) ? linear_op::renaming : linear_op::none;
  }
}

inline bool may_reorder(const chooser& choices, const node& at) {
  return choices.options.reassociate || is_integer(choices.flat.type_of(choices.flat.results(at)[0]).type);
}

inline bool is_scalar(const graph& flat, value_id id) {
  const node& producer = flat.producer_of(id);
  return flat.type_of(producer.is_broadcast() ? flat.operands(producer)[0] : id).rank() == 0;
}

/// The operands that would have to be partial.
inline small_vector<int, 2> linear_operands_of(const graph& flat, const node& at, linear_op kind,
                                               bool first_is_partial) {
  if (kind != linear_op::scaling) {
    return kind == linear_op::reduction || at.operand_count == 1 ? small_vector<int, 2>{0} : small_vector<int, 2>{0, 1};
  }
  const int scaled = first_is_partial || at.code == opcode::divide ? 0 : 1;
  return is_scalar(flat, flat.operands(at)[1 - scaled]) ? small_vector<int, 2>{scaled} : small_vector<int, 2>{};
}

inline bool has_wider_parts(const graph& flat, const node& at) {
  return std::ranges::any_of(flat.tensors(at),
                             [&](value_id id) { return needs_wider_parts(opcode::add, flat.type_of(id).type); });
}

}  // namespace passing_impl

bool may_pass_parts(const node& at) noexcept {
  return at.kind == node_kind::op && passing_impl::kind_of(at.code) != passing_impl::linear_op::none;
}

std::optional<passage> passage_of(const chooser& choices, const node& at,
                                  std::span<const std::optional<partial_results>, 2> operands) {
  using namespace passing_impl;
  using enum linear_op;
  const graph& flat = choices.flat;
  const linear_op kind = kind_of(at.code);
  if (kind == none || (!operands[0] && !operands[1]) || flat.results(at).size() != 1) return std::nullopt;
  const bool reorders = may_reorder(choices, at);
  if (!reorders && kind != renaming && kind != sum) return std::nullopt;

  passage found{.operands = linear_operands_of(flat, at, kind, operands[0].has_value()),
                .result = {.sum_count = 0},
                .always_pays = kind != scaling && kind != widening};
  for (const int index : found.operands) {
    const value& taken = flat.values[flat.operands(at)[index]];
    const std::optional<partial_results>& given = operands[index];
    // Another user would finish them anyway.
    if (!given || taken.use_count != 1 || taken.manual != flat.values[flat.results(at)[0]].manual) return std::nullopt;
    if (given->sum_count == 0 && !reorders) return std::nullopt;
    if (given->sum_count == 0) continue;
    if (found.result.sum_count > 0 && found.result.combiner != given->combiner) return std::nullopt;
    found.result = {given->combiner, std::min(found.result.sum_count + given->sum_count, max_added_sums + 1)};
  }
  if (found.result.sum_count == 0 || (!reorders && found.result.sum_count > max_added_sums)) return std::nullopt;
  if (kind == renaming) return found;

  const std::optional<linear_form> form = linear_form_of(flat, at);
  if (!is_sum(found.result.combiner) || !form || !form->suits(opcode::add) || form->narrows) return std::nullopt;
  // Only an op that reduces something counts its initial value once.
  if (kind == reduction && !flat.rule_of(at).reduces()) return std::nullopt;
  if (!found.always_pays && has_wider_parts(flat, at)) return std::nullopt;
  return found;
}

std::optional<chosen_passage> choose_passage(chooser& choices, const node& at) {
  if (!may_pass_parts(at)) return std::nullopt;
  const graph& flat = choices.flat;
  std::array<std::optional<partial_results>, 2> parts;
  std::array<std::optional<placement_id>, 2> places;
  for (std::size_t index = 0; index < std::min<std::size_t>(at.operand_count, 2); ++index) {
    const value_id operand = flat.operands(at)[index];
    const std::optional<version> given = choices.versions.first(operand);
    // An accumulator has no tile until its one user asks, and can be whatever is added to it.
    if (!given && flat.values[operand].carried) parts[index] = {.sum_count = 0};
    if (!given || flat.placements[given->where].unreduced_axes().empty()) continue;
    parts[index] = {given->combiner, given->sum_count};
    places[index] = given->where;
  }
  const std::optional<passage> found = passage_of(choices, at, parts);
  if (!found) return std::nullopt;

  const std::optional<placement_id> first = places[found->operands.front()];
  const std::optional<placement_id> last = places[found->operands.back()];
  if (first && last && first != last) return std::nullopt;
  const std::optional<strategy> way = choices.strategies.passing_unreduced(at, found->operands, first ? *first : *last);
  const strategy* const settled = choices.settled_for(at);
  if (!way || (settled != nullptr ? *settled != *way : !found->always_pays)) return std::nullopt;
  return chosen_passage{*found, *way};
}

}  // namespace tessera::detail
