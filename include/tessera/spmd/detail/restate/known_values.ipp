#include <algorithm>
#include <bit>
#include <cmath>

#include <tessera/ir/detail/element_bits.hpp>
#include <tessera/match/detail/integer_ops.hpp>
#include <tessera/spmd/detail/graph/carried.hpp>
#include <tessera/spmd/detail/restate/known_values.hpp>

namespace tessera::detail {
namespace known_values_impl {

constexpr int max_depth = 64;
constexpr std::int64_t max_spent = std::int64_t{1} << 25;

using element = std::optional<std::int64_t>;
using operand_list = small_vector<const known_array*, 3>;

/// u64 is left out, so that all integers compare as signed ones.
constexpr bool is_known_type(element_type type) noexcept {
  return (is_integer(type) && type != element_type::u64) || type == element_type::pred || type == element_type::f32 ||
         type == element_type::f64;
}

inline element from_real(element_type type, double number) {
  const double rounded = float_from_bits(type, float_to_bits(type, number));
  // Backends differ in what they make of subnormal numbers.
  const bool is_plain = rounded == 0 || (std::isfinite(rounded) && std::abs(rounded) > 1e-30);
  return is_plain ? element(std::bit_cast<std::int64_t>(rounded)) : std::nullopt;
}

/// Calls `value_at` for each index. It gives up with the first element that is not known.
template <class ValueAt>
std::optional<known_array> tabulate(const extents& sizes, ValueAt value_at) {
  const std::int64_t count = product(sizes);
  if (count > max_known_elements) return std::nullopt;
  known_array made{sizes};
  made.elements.reserve(static_cast<std::size_t>(count));
  for (extents index(sizes.size(), 0); std::ssize(made.elements) < count;) {
    const element next = value_at(index);
    if (!next) return std::nullopt;
    made.elements.push_back(*next);
    for (int dim = sizes.size() - 1; dim >= 0; --dim) {
      if (++index[dim] < sizes[dim]) break;
      index[dim] = 0;
    }
  }
  return made;
}

/// The same array, stored only along the dimensions in which it varies.
inline std::optional<known_array> squeezed(std::optional<known_array> full) {
  if (!full || full->step != 0) return full;
  extents sizes = full->sizes;
  std::int64_t stride = 1;
  for (int dim = sizes.size(); dim-- > 0; stride *= full->sizes[dim]) {
    bool varies = false;
    for (std::int64_t at = stride; at < std::ssize(full->elements) && !varies && sizes[dim] > 1; ++at)
      varies = (at / stride) % sizes[dim] != 0 && full->elements[at] != full->elements[at - stride];
    if (!varies) sizes[dim] = 1;
  }
  return sizes == full->sizes ? full : tabulate(sizes, [&](const extents& index) { return full->at(index); });
}

template <class Number>
bool holds(comparison_direction direction, Number a, Number b) {
  switch (direction) {
    case comparison_direction::eq: return a == b;
    case comparison_direction::ne: return a != b;
    case comparison_direction::lt: return a < b;
    case comparison_direction::le: return a <= b;
    case comparison_direction::gt: return a > b;
    default: return a >= b;
  }
}

inline element converted(std::int64_t given, element_type from, element_type to) {
  constexpr double exact = 0x1p53;
  if (!is_floating(from)) {
    if (to == element_type::pred) return given != 0;
    if (!is_floating(to)) return match::detail::wrapped(static_cast<std::uint64_t>(given), to);
    return std::abs(static_cast<double>(given)) < exact ? from_real(to, static_cast<double>(given)) : std::nullopt;
  }
  const auto number = std::bit_cast<double>(given);
  if (is_floating(to)) return from_real(to, number);
  if (to == element_type::pred || std::abs(number) >= exact) return std::nullopt;
  const auto whole = static_cast<std::int64_t>(number);
  return match::detail::wrapped(static_cast<std::uint64_t>(whole), to) == whole ? element(whole) : std::nullopt;
}

/// Only the ops that every backend rounds alike. A double holds more than twice the bits of an f32, so rounding twice
/// gives what rounding once would.
inline element of_reals(opcode code, element_type type, double a, double b) {
  switch (code) {
    case opcode::add: return from_real(type, a + b);
    case opcode::subtract: return from_real(type, a - b);
    case opcode::multiply: return from_real(type, a * b);
    case opcode::divide: return b == 0 ? std::nullopt : from_real(type, a / b);
    case opcode::negate: return from_real(type, -a);
    case opcode::floor: return from_real(type, std::floor(a));
    case opcode::ceil: return from_real(type, std::ceil(a));
    default: return std::nullopt;
  }
}

inline element apply(const op& operation, element_type from, element_type to, std::span<const std::int64_t> given) {
  const opcode code = operation.code();
  const auto real = [](std::int64_t bits) { return std::bit_cast<double>(bits); };
  if (code == opcode::select) return given[0] != 0 ? given[1] : given[2];
  if (code == opcode::convert) return converted(given[0], from, to);
  if (const auto* const compare = operation.get_if<compare_op>()) {
    if (compare->type == comparison_type::total_order) return std::nullopt;
    return is_floating(from) ? holds(compare->direction, real(given[0]), real(given[1]))
                             : holds(compare->direction, given[0], given[1]);
  }
  if (from != to) return std::nullopt;
  if (is_floating(to)) return of_reals(code, to, real(given.front()), real(given.back()));
  if (code == opcode::clamp) return std::min(std::max(given[0], given[1]), given[2]);
  if (!match::detail::is_integer_op(code, to)) return std::nullopt;
  return match::detail::apply_integer_op(code, to, given.front(), given.back());
}

/// What an elementwise op makes of ramps and constants, if that is one of those again. Its ends then tell all.
template <class ValueAt>
std::optional<known_array> of_ramps(const op& operation, element_type to, const operand_list& operands,
                                    const extents& sizes, ValueAt value_at) {
  const std::int64_t count = product(sizes);
  const auto is_ramp = [](const known_array* each) { return each->step != 0; };
  const auto is_table = [](const known_array* each) { return each->elements.size() > 1; };
  const auto ramps = std::ranges::count_if(operands, is_ramp);
  if (ramps == 0 || std::ranges::any_of(operands, is_table) || !sizes.contains(count)) return std::nullopt;
  const element first = value_at(extents(sizes.size(), 0));
  const element last = value_at(extents(sizes.size(), count - 1));
  if (!first || !last) return std::nullopt;

  using enum opcode;
  const opcode code = operation.code();
  if (const auto* const order = operation.get_if<compare_op>()) {
    const bool is_monotonic =
        order->direction != comparison_direction::eq && order->direction != comparison_direction::ne;
    return is_monotonic && first == last ? std::optional(known_array{extents(sizes.size(), 1), {*first}})
                                         : std::nullopt;
  }
  if (ramps == 1 && (code == minimum || code == maximum || code == clamp)) {
    const known_array& ramp = **std::ranges::find_if(operands, is_ramp);
    const bool is_untouched = first == ramp.elements[0] && last == ramp.at(extents(sizes.size(), count - 1));
    return is_untouched ? std::optional(ramp) : std::nullopt;
  }
  const bool is_linear =
      code == add || code == subtract || code == negate || code == convert || (code == multiply && ramps == 1);
  if (!is_linear || !is_integer(to)) return std::nullopt;
  // It has wrapped around unless the steps lead to the last element.
  const element second = value_at(extents(sizes.size(), 1));
  const auto is_huge = [](std::int64_t each) { return each < INT64_MIN / 4 || each > INT64_MAX / 4; };
  if (!second || is_huge(*first) || is_huge(*second) || is_huge(*last)) return std::nullopt;
  const std::int64_t step = *second - *first;
  if ((*last - *first) % (count - 1) != 0 || (*last - *first) / (count - 1) != step) return std::nullopt;
  return known_array{step != 0 ? sizes : extents(sizes.size(), 1), {*first}, step};
}

inline std::optional<known_array> elementwise(const graph& flat, const node& at, const operand_list& operands) {
  if (at.code == opcode::select && product(operands[0]->sizes) == 1)
    return *operands[operands[0]->elements[0] != 0 ? 1 : 2];
  extents sizes;
  for (const known_array* const each : operands) {
    if (each->sizes.size() > sizes.size()) sizes.resize(each->sizes.size());
    for (int dim = 0; dim < each->sizes.size(); ++dim) sizes[dim] = std::max(sizes[dim], each->sizes[dim]);
  }
  const element_type from = flat.type_of(flat.operands(at).back()).type;
  const element_type to = flat.type_of(flat.results(at)[0]).type;
  small_vector<std::int64_t, 3> given(operands.size(), 0);
  const auto value_at = [&](const extents& index) {
    for (int operand = 0; operand < operands.size(); ++operand) given[operand] = operands[operand]->at(index);
    return apply(flat.op_of(at), from, to, given);
  };
  std::optional<known_array> ramp = of_ramps(flat.op_of(at), to, operands, sizes, value_at);
  return ramp ? ramp : tabulate(sizes, value_at);
}

/// Where an op that moves elements reads along one dimension of its operand.
struct read_along {
  std::optional<int> of_result;  ///< The dimension whose index it follows.
  std::int64_t start = 0;
  std::int64_t stride = 1;
};

inline std::optional<known_array> moved(const known_array& source, int rank, const extents& result_sizes,
                                        const small_vector<read_along, 6>& reads) {
  extents sizes(rank, 1);
  for (int dim = 0; dim < reads.size(); ++dim) {
    if (reads[dim].of_result && source.sizes[dim] > 1)
      sizes[*reads[dim].of_result] = result_sizes[*reads[dim].of_result];
  }
  extents from(reads.size(), 0);
  const auto value_at = [&](const extents& index) {
    for (int dim = 0; dim < reads.size(); ++dim) {
      const bool varies = reads[dim].of_result && sizes[*reads[dim].of_result] > 1;
      from[dim] = reads[dim].start + (varies ? reads[dim].stride * index[*reads[dim].of_result] : 0);
    }
    return source.at(from);
  };
  if (source.step == 0 || product(sizes) == 1) return tabulate(sizes, value_at);
  const std::int64_t first = value_at(extents(rank, 0));
  return known_array{sizes, {first}, value_at(extents(rank, 1)) - first};
}

inline std::optional<known_array> reshaped(const known_array& source, const extents& from, const extents& to) {
  // A dimension that the reshape keeps has as many elements before it on both sides.
  small_vector<read_along, 6> reads(from.size(), {});
  bool keeps_varying_dims = true;
  std::int64_t before = 1;
  for (int dim = 0; dim < from.size(); before *= from[dim++]) {
    std::int64_t passed = 1;
    for (int other = 0; other < to.size(); passed *= to[other++]) {
      if (passed == before && to[other] == from[dim]) reads[dim].of_result = other;
    }
    keeps_varying_dims = keeps_varying_dims && (source.sizes[dim] == 1 || reads[dim].of_result);
  }
  if (keeps_varying_dims) return moved(source, to.size(), to, reads);
  std::optional<known_array> full = tabulate(from, [&](const extents& index) { return source.at(index); });
  if (full) full->sizes = to;
  return squeezed(std::move(full));
}

/// Which operand of a concatenation has the elements at `index`, and at what index.
inline std::pair<int, std::int64_t> part_with(std::span<const joined_part> parts, std::int64_t index) {
  const auto part = std::ranges::upper_bound(parts, index, {}, &joined_part::target_start) - 1;
  return {static_cast<int>(part - parts.begin()), index + part->source_start - part->target_start};
}

inline std::optional<known_array> joined(const graph& flat, const node& at, const operand_list& operands) {
  const int dim = flat.op_of(at).as<concatenate_op>().dimensions[0];
  const std::span<const joined_part> parts = at.segments.in(flat.segment_pool);
  if (std::ranges::any_of(parts, [](const joined_part& part) { return part.mapping_ops > 0; })) return std::nullopt;
  extents sizes = operands[0]->sizes;
  for (const known_array* const each : operands)
    std::ranges::transform(sizes, each->sizes, sizes.begin(), std::ranges::max);
  sizes[dim] = flat.type_of(flat.results(at)[0])[dim];
  return tabulate(sizes, [&](extents index) {
    const auto [operand, position] = part_with(parts, index[dim]);
    index[dim] = position;
    return operands[operand]->at(index);
  });
}

inline std::optional<known_array> rearranged(const graph& flat, const node& at, const known_array& source) {
  const op& operation = flat.op_of(at);
  const extents& from = flat.type_of(flat.operands(at)[0]).sizes;
  const extents& to = flat.type_of(flat.results(at)[0]).sizes;
  if (at.code == opcode::reshape) return reshaped(source, from, to);
  small_vector<read_along, 6> reads;
  for (int dim = 0; dim < from.size(); ++dim) {
    if (const auto* const broadcast = operation.get_if<broadcast_op>()) {
      reads.push_back({broadcast->dimensions[dim]});
    } else if (const auto* const transpose = operation.get_if<transpose_op>()) {
      reads.push_back({transpose->dimensions.index_of(dim)});
    } else if (const auto* const slice = operation.get_if<slice_op>()) {
      reads.push_back({dim, slice->slice[dim].start, slice->slice[dim].stride});
    } else {
      reads.push_back(operation.as<reverse_op>().dimensions.contains(dim) ? read_along{dim, from[dim] - 1, -1}
                                                                          : read_along{dim});
    }
  }
  return moved(source, to.size(), to, reads);
}

inline std::optional<known_array> literal(const op& operation, const shape& type) {
  if (const auto* const iota = operation.get_if<iota_op>()) {
    extents sizes(type.rank(), 1);
    sizes[iota->iota_dimension] = type[iota->iota_dimension];
    const std::int64_t last = type[iota->iota_dimension] - 1;
    if (last > 0 && is_integer(type.type) && converted(last, element_type::s64, type.type) == last)
      return known_array{sizes, {0}, 1};
    return tabulate(sizes, [&](const extents& index) {
      return converted(index[iota->iota_dimension], element_type::s64, type.type);
    });
  }
  const auto& constant = operation.as<constant_op>();
  if (std::ssize(constant.bytes) != type.element_count() * byte_width(type.type)) return std::nullopt;
  std::int64_t position = 0;
  return squeezed(tabulate(type.sizes, [&](const extents& /*index*/) -> element {
    if (!is_floating(type.type)) return match::detail::element_of(constant, type.type, position++);
    const std::byte* const bytes = constant.bytes.data() + (position++ * byte_width(type.type));
    return from_real(type.type, float_from_bits(type.type, load_element(bytes, type.type)));
  }));
}

constexpr bool rearranges(opcode code) noexcept {
  return renames_dimensions(code) || code == opcode::broadcast || code == opcode::slice || code == opcode::reverse;
}

}  // namespace known_values_impl

const known_array* known_values::find(value_id id, int depth) {
  auto found = known_.find(id);
  if (found == known_.end()) {
    const bool has_room = depth < known_values_impl::max_depth && spent_ < known_values_impl::max_spent;
    found = known_.emplace(id, has_room ? compute(id, depth) : std::nullopt).first;
    spent_ += found->second ? std::ssize(found->second->elements) : 0;
  }
  return found->second ? &*found->second : nullptr;
}

std::optional<known_array> known_values::compute(value_id id, int depth) {
  using namespace known_values_impl;
  const shape& type = flat_.type_of(id);
  const value& asked = flat_.values[id];
  const node& at = flat_.producer_of(id);
  if (!type.is_array() || !is_known_type(type.type) || type.element_count() == 0 ||
      !flat_.placements[asked.where].unreduced_axes().empty())
    return std::nullopt;
  if (at.kind == node_kind::constraint || (asked.outer && !asked.carried)) {
    const known_array* const same = find(asked.outer ? *asked.outer : flat_.operands(at)[0], depth + 1);
    return same != nullptr ? std::optional(*same) : std::nullopt;
  }
  if (at.kind != node_kind::op || flat_.source.shape_of(at.source).is_tuple()) return std::nullopt;
  if (is_literal(at.code)) return literal(flat_.op_of(at), type);
  if (!is_elementwise(at.code) && !rearranges(at.code) && at.code != opcode::concatenate) return std::nullopt;

  operand_list operands;
  for (const value_id operand : flat_.operands(at)) {
    operands.push_back(find(operand, depth + 1));
    if (operands.back() == nullptr) return std::nullopt;
  }
  if (is_elementwise(at.code)) return elementwise(flat_, at, operands);
  // A scalar that differs from trip to trip is stored as a vector, which only elementwise ops can take.
  if (operands[0]->sizes.size() != flat_.type_of(flat_.operands(at)[0]).rank()) return std::nullopt;
  return rearranges(at.code) ? rearranged(flat_, at, *operands[0]) : joined(flat_, at, operands);
}

std::pair<value_id, std::int64_t> source_of_part(const graph& flat, value_id id, int dim, std::int64_t index) {
  const node& at = flat.producer_of(id);
  const auto* const joins = at.kind == node_kind::op ? flat.attributes_of<concatenate_op>(at) : nullptr;
  if (joins == nullptr || joins->dimensions[0] != dim) return {id, index};
  const std::span<const joined_part> parts = at.segments.in(flat.segment_pool);
  const auto [operand, position] = known_values_impl::part_with(parts, index);
  if (parts[operand].mapping_ops > 0) return {id, index};
  return {flat.operands(at)[operand], position};
}

std::optional<known_array> known_values::of_part(value_id id, int dim, std::int64_t index) {
  using namespace known_values_impl;
  const auto [array, position] = source_of_part(flat_, id, dim, index);
  const known_array* const whole = of(array);
  if (whole == nullptr) return std::nullopt;
  extents sizes;
  small_vector<read_along, 6> reads;
  for (int each = 0; each < whole->sizes.size(); ++each) {
    reads.push_back(each == dim ? read_along{.start = position} : read_along{sizes.size()});
    if (each != dim) sizes.push_back(flat_.type_of(array)[each]);
  }
  return squeezed(moved(*whole, sizes.size(), sizes, reads));
}

std::optional<std::vector<std::int64_t>> known_values::in_each_trip(const node& loop, value_id scalar) {
  const std::optional<std::int64_t> trips = hlo::detail::trip_count(flat_.source, loop.source);
  if (!trips || *trips == 0) return std::nullopt;
  known_values in_body(flat_);
  for (const carried_value& each : carried_by(flat_, loop)) {
    const shape& type = flat_.type_of(each.in_body);
    const node& sum = flat_.producer_of(each.next);
    if (!is_integer(type.type) || type.rank() != 0 || sum.kind != node_kind::op || sum.code != opcode::add) continue;
    const std::span<const value_id> terms = flat_.operands(sum);
    const known_array* const first = of(*flat_.values[each.in_body].outer);
    const known_array* const step =
        std::ranges::count(terms, each.in_body) == 1 ? of(terms[terms[0] == each.in_body ? 1 : 0]) : nullptr;
    if (first == nullptr || step == nullptr) continue;
    std::int64_t counter = first->elements[0];
    in_body.known_[each.in_body] = known_values_impl::tabulate({*trips}, [&](const extents& /*trip*/) {
      return std::exchange(counter,
                           match::detail::apply_integer_op(opcode::add, type.type, counter, step->elements[0]));
    });
  }
  in_body.spent_ = spent_;
  const known_array* const found = in_body.of(scalar);
  spent_ = in_body.spent_;
  return found != nullptr ? std::optional(found->elements) : std::nullopt;
}

}  // namespace tessera::detail
