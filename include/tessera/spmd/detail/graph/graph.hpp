// The form in which a module is propagated and partitioned: calls inlined, tuples dissolved, annotations read.
//
// Every value is one array or token. A node has any number of results, and refers to its instruction in the source
// module for its attributes. print.hpp shows a graph, and verify.hpp has its invariants.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tessera/hlo/detail/trip_count.hpp>
#include <tessera/hlo/module.hpp>
#include <tessera/ir/reduction.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/spmd/detail/graph/factor_map.hpp>
#include <tessera/spmd/detail/graph/manual_axes.hpp>
#include <tessera/spmd/detail/graph/placement_table.hpp>
#include <tessera/spmd/detail/graph/tables.hpp>
#include <tessera/spmd/log.hpp>
#include <tessera/spmd/segment.hpp>
#include <tessera/support/result.hpp>

namespace tessera::detail {

enum class node_id : std::uint32_t {};
enum class value_id : std::uint32_t {};
enum class type_id : std::uint32_t {};
enum class rule_id : std::uint32_t {};
enum class region_id : std::uint32_t { entry };

/// A set of dimensions.
class dim_set {
 public:
  [[nodiscard]] static constexpr dim_set all() noexcept { return dim_set(~std::uint64_t{0}); }

  constexpr dim_set() noexcept = default;
  constexpr void add(int dim) noexcept { bits_ |= bit(dim); }
  [[nodiscard]] constexpr bool contains(int dim) const noexcept { return (bits_ & bit(dim)) != 0; }
  [[nodiscard]] constexpr bool empty() const noexcept { return bits_ == 0; }
  [[nodiscard]] constexpr std::uint64_t bits() const noexcept { return bits_; }
  friend constexpr bool operator==(dim_set, dim_set) = default;

 private:
  constexpr explicit dim_set(std::uint64_t bits) noexcept : bits_(bits) {}
  static constexpr std::uint64_t bit(int dim) noexcept { return std::uint64_t{1} << dim; }
  static_assert(max_rank <= 64);

  std::uint64_t bits_ = 0;
};

struct value {
  type_id type{};
  node_id producer{};
  placement_id where = placement_id::replicated;
  placement_id manual = placement_id::replicated;  ///< The manual digits of `where`, alone and in its order.
  placement_id barred = placement_id::replicated;  ///< Has as manual the digits that propagation may not bring.
  dim_set open = dim_set::all();                   ///< The dimensions that propagation may split further.
  std::uint32_t use_count = 0;
  std::optional<value_id> outer;  ///< For an input of a region, the value outside that it starts from.
  bool carried = false;           ///< For an input of a loop, whether the body changes it.
  bool annotated = false;
  bool grouped = false;
  reduction_kind reduction = reduction_kind::sum;  ///< Along the unreduced digits of `where`.

  /// For a constant, an iota or a short chain of cheap ops over them, the length of that chain; otherwise 0. Such a
  /// value is made again wherever it is wanted.
  std::uint8_t constant_depth = 0;

  /// Whether it has no placement of its own. One that had would tie its unrelated users together.
  [[nodiscard]] bool floats() const noexcept { return constant_depth > 0 && !annotated && !grouped; }
};

enum class node_kind : std::uint8_t {
  op,             ///< An instruction of the source.
  opaque,         ///< One that runs as it is written, on whole arrays. A rule only guides propagation.
  constraint,     ///< An annotation or a barrier on a value that another node computes.
  tie,            ///< For propagation only: values of other nodes that should be placed alike.
  enter_manual,   ///< From a whole array to the tile that a manual region sees.
  leave_manual,   ///< And back.
  enter_parts,    ///< From an unreduced array to the device's own part of it (unreduced.hpp).
  leave_parts,    ///< And back.
  region_inputs,  ///< The producer of a region's inputs.
  join,           ///< Stands between the nodes that a control dependency orders, where there are many.
};

/// Where propagation may go through a node, numbered as in Shardy's spelling.
enum class flow_direction : std::uint8_t { none, forward, backward, both };

/// What a concatenation takes of one operand, for it sees through slices.
struct joined_part : segment {
  value_id given{};     ///< The operand that the source has.
  int mapping_ops = 0;  ///< How many unary elementwise ops lie between the segment and that.
};

/// Whether the parts are the two ends of a dimension of this size, swapped.
[[nodiscard]] inline bool is_rotation(std::span<const joined_part> parts, std::int64_t size) noexcept {
  return parts.size() == 2 && parts[0].length > 0 && parts[1].length > 0 && parts[1].source_start == 0 &&
         parts[0].source_start == parts[1].length && parts[0].length + parts[1].length == size;
}

struct node {
  opcode code = opcode::copy;
  node_kind kind = node_kind::op;
  flow_direction flow = flow_direction::both;
  bool live = false;    ///< A lowering that does the work of a later node too clears this.
  bool pinned = false;  ///< A control dependency names it, so it is written once and in its turn.
  hlo::instruction_id source{};
  region_id region{};
  region_id first_region{};  ///< Of a loop, a conditional or a shared call, which has one for each callee.
  /// Of a manual boundary: the digits that turn manual there, by dimension. Of a custom call, a scaled-dot or the
  /// boundary of parts: those along which it is, or turns, manual.
  placement_id cuts{};
  placement_id home{};                              ///< On the one device that its annotation names, if it does.
  std::optional<hlo::instruction_id> offloaded_by;  ///< An inlined call around it that names a compute type.
  std::optional<rule_id> rule;
  std::uint32_t operand_count = 0;
  pool_range tensors;
  pool_range segments;  ///< Of a concatenation: one for each operand.

  /// Whether it is in its region's schedule.
  [[nodiscard]] bool is_lowered() const noexcept {
    return live && kind != node_kind::tie && kind != node_kind::region_inputs;
  }

  /// Of the entry, or the inputs of a region.
  [[nodiscard]] bool is_parameter() const noexcept { return code == opcode::parameter; }

  /// A broadcast is special throughout: its result is larger than its operand but has no more to say.
  [[nodiscard]] bool is_broadcast() const noexcept { return code == opcode::broadcast; }

  /// Its results, and its body's outputs, are only the values that it carries.
  [[nodiscard]] bool is_loop() const noexcept { return repeats_callees(code); }
};

/// The entry, a loop's condition or body, a branch, or a computation that several calls share. A loop's results and its
/// body's outputs are only the values that it carries.
struct region {
  hlo::computation_id source{};
  std::vector<value_id> inputs;
  std::vector<node_id> schedule;  ///< What is to be lowered. The entry's parameters come first, in order.
  std::vector<value_id> outputs;
};

[[nodiscard]] inline region_id nth_region(region_id first, std::size_t index) noexcept {
  return region_id{static_cast<std::uint32_t>(hlo::index_of(first) + index)};
}

/// What an annotation says of a value once propagation has come down to a priority.
struct deferred_annotation {
  int priority = 0;
  value_id target{};
  placement_id where{};
  dim_set open;
};

/// Two nodes of one region, of which `before` must finish first.
struct control_edge {
  node_id before{};
  node_id after{};
};

/// All of a graph but its source.
struct graph_tables {
  int device_count = 1;
  int replica_count = 1;
  bool counters_may_differ = false;  ///< Whether the devices' random counters can get out of step.

  id_vector<node_id, node> nodes;
  id_vector<value_id, value> values;
  id_vector<region_id, region> regions;
  pool<value_id> tensor_pool;
  pool<joined_part> segment_pool;
  interner<shape, type_id> types;
  placement_table placements{device_count};
  std::deque<factor_map> rules;
  std::vector<deferred_annotation> deferred;
  std::vector<control_edge> control_edges;
  std::vector<std::vector<value_id>> equal_groups;  ///< Each of values that must get one placement.
  std::vector<node_id> inspections;                 ///< Those of `InspectSharding`.
  std::vector<region_id> shared_regions;            ///< Each after those that it calls.

  /// Of all regions, each after its operands' producers. It includes dead nodes that only guide propagation.
  std::vector<node_id> live_nodes;
};

struct graph : graph_tables {
  std::shared_ptr<const hlo::module> expanded;  ///< Owns the source, if the module had ops to rewrite.
  const hlo::module& source;

  [[nodiscard]] const region& entry() const noexcept { return regions[region_id::entry]; }

  /// Operands, then results.
  [[nodiscard]] std::span<const value_id> tensors(const node& at) const noexcept { return at.tensors.in(tensor_pool); }
  [[nodiscard]] std::span<const value_id> operands(const node& at) const noexcept {
    return tensors(at).first(at.operand_count);
  }
  [[nodiscard]] std::span<const value_id> results(const node& at) const noexcept {
    return tensors(at).subspan(at.operand_count);
  }

  /// The arrays of the entry's parameters, in order.
  [[nodiscard]] std::vector<value_id> parameter_leaves() const {
    std::vector<value_id> found;
    for (const node_id id : std::span(entry().schedule).first(source.parameters(source.entry()).size()))
      add_to_pool(found, results(nodes[id]));
    return found;
  }

  /// A loop's condition and body, a conditional's branches, or a shared call's callee. Any other node has none.
  [[nodiscard]] small_vector<region_id, 2> regions_of(const node& at) const {
    small_vector<region_id, 2> found;
    if (at.first_region == region_id::entry) return found;
    const std::size_t count = is_control_flow(at.code) ? source.callees(at.source).size() : 1;
    for (std::size_t index = 0; index < count; ++index) found.push_back(nth_region(at.first_region, index));
    return found;
  }

  /// Known or guessed.
  [[nodiscard]] std::int64_t trips_of(const node& loop) const {
    return hlo::detail::trip_count(source, loop.source).value_or(hlo::detail::guessed_trips);
  }

  [[nodiscard]] const shape& type_of(value_id id) const noexcept { return types[values[id].type]; }
  [[nodiscard]] const node& producer_of(value_id id) const noexcept { return nodes[values[id].producer]; }
  [[nodiscard]] const op& op_of(const node& at) const noexcept { return source.op_of(at.source); }

  /// Null unless the node does an op with such attributes. A constraint on that op's result, say, does not.
  template <op_attributes Attributes>
  [[nodiscard]] const Attributes* attributes_of(const node& at) const noexcept {
    return attributes_owner(at.code) == Attributes::code ? op_of(at).get_if<Attributes>() : nullptr;
  }

  [[nodiscard]] const factor_map& rule_of(const node& at) const noexcept { return rules[hlo::index_of(*at.rule)]; }

  [[nodiscard]] shape tile_shape(type_id type, placement_id where) const {
    return array_shape(types[type].type, tile_sizes(placements[where], types[type].sizes));
  }

  /// What finishes the value where its `where` is unreduced.
  [[nodiscard]] opcode combiner_of(value_id id) const noexcept {
    return combiner_for(values[id].reduction, type_of(id).type);
  }

  /// For an input that its region only reads, the value outside. Any other value is itself.
  [[nodiscard]] value_id outside(value_id id) const noexcept {
    while (values[id].outer && !values[id].carried) id = *values[id].outer;
    return id;
  }

  /// The value's placement with the dimensions of every priority.
  /// Requires: propagation has not begun, so that `deferred` is in the order of its values.
  [[nodiscard]] placement_id declared_placement(value_id id) const noexcept {
    deferred_annotation last{.where = values[id].where};
    for (auto later = deferred.rbegin(); later != deferred.rend() && later->target >= id; ++later) {
      if (later->target == id && later->priority > last.priority) last = *later;
    }
    return last.where;
  }

  /// As much of `where` as a value can have that is manual along the digits of `manual`.
  [[nodiscard]] placement_id inside(placement_id manual, placement_id where) {
    const order_id order = placements.order_of(manual);
    if (placements.order_of(where) != order) {
      where = placements.in_order(placements.tiling_of(where), order).value_or(placement_id::replicated);
    }
    placement fitted = placements[manual];
    absorb(fitted, placements[where]);
    for (const digit axis : placements[where].unreduced_axes()) {
      fitted.add_unreduced(independent_part(axis, fitted.used_axes()));
    }
    return placements.intern(fitted, order);
  }

  /// The union of two sets of manual digits. Nothing if they are not of one mesh.
  [[nodiscard]] std::optional<placement_id> united(placement_id a, placement_id b) {
    if (a == b || b == placement_id::replicated) return a;
    if (a == placement_id::replicated) return b;
    std::array sets{a, b};
    const std::optional<order_id> order = placements.align(sets);
    const std::optional<placement> both = order ? manual_union(placements[sets[0]], placements[sets[1]]) : std::nullopt;
    return both ? std::optional(placements.intern(*both, *order)) : std::nullopt;
  }

  template <class... Pieces>
  void log(const log_sink& sink, log_level level, hlo::instruction_id about, const Pieces&... pieces) const {
    if (sink.takes(level)) sink.write({level, source.name_of(about), source.place_of(about), concat(pieces...)});
  }

  /// Gives an error the node's place and name.
  [[nodiscard]] error blame(const node& at, error failure) const {
    return std::move(failure).or_at(source.place_of(at.source)).with_prefix('%', source.name_of(at.source), ": ");
  }
};

/// The annotation for an instruction of this shape, whose arrays are these values and lie as `places` say.
[[nodiscard]] sharding spell(const graph& flat, const shape& whole, std::span<const value_id> arrays,
                             std::span<const placement_id> places);

}  // namespace tessera::detail
