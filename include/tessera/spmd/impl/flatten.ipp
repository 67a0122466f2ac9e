#include <algorithm>
#include <array>

#include <tessera/hlo/verify.hpp>
#include <tessera/spmd/detail/annotations.hpp>
#include <tessera/spmd/detail/graph.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {
namespace flattening {

// Calls that each call the next twice grow exponentially when they are inlined.
constexpr std::size_t max_steps = std::size_t{1} << 26U;

// Remaking a constant recurses this deep, and repeats this much work for each sharding.
constexpr int max_constant_depth = 16;

class flattener {
 public:
  flattener(graph& flat, annotation_reader annotations, std::vector<instruction_trace>* traces)
      : graph_(flat),
        source_(flat.source),
        annotations_(std::move(annotations)),
        traces_(traces),
        bound_(source_.instruction_count()),
        leaf_types_(source_.shape_count()) {
    graph_.nodes.reserve(source_.instruction_count());
    graph_.values.reserve(source_.instruction_count());
    graph_.tensor_pool.reserve(3 * source_.instruction_count());
    bindings_.reserve(source_.instruction_count());
  }

  result<void> run() {
    for (const hlo::instruction_id id : source_.parameters(source_.entry())) TESSERA_TRY(add_entry_parameter(id));
    frames_.push_back({.computation = source_.entry()});
    for (std::size_t steps = 0; !frames_.empty(); ++steps) {
      if (steps > max_steps + source_.instruction_count()) {
        return unsupported("with its calls inlined the module has more than ", max_steps, " instructions");
      }
      TESSERA_TRY(step());
    }
    const auto outputs = leaves_of(source_.root(source_.entry()));
    graph_.outputs.assign(outputs.begin(), outputs.end());
    schedule_live_nodes();
    return {};
  }

 private:
  struct frame {
    hlo::computation_id computation{};
    std::size_t next = 0;
    std::optional<hlo::instruction_id> call;
  };

  result<void> step() {
    frame& current = frames_.back();
    const auto instructions = source_.instructions(current.computation);
    if (current.next == instructions.size()) {
      const frame finished = current;
      frames_.pop_back();
      return finished.call ? stand_for(*finished.call, bound_[source_.root(finished.computation)]) : result<void>();
    }
    const hlo::instruction_id id = instructions[current.next++];
    const auto operands = source_.operands(id);
    switch (source_.opcode_of(id)) {
      case opcode::parameter:
        if (!current.call) return {};
        return stand_for(id, bound_[source_.operands(*current.call)[source_.op_of(id).as<parameter_op>().number]]);
      case opcode::call: frames_.push_back({.computation = source_.callees(id)[0], .call = id}); return {};
      case opcode::tuple: return stand_for(id, add_to_pool(bindings_, operand_leaves(id)));
      case opcode::get_tuple_element: return stand_for(id, element_of(operands[0], source_.op_of(id)));
      default: break;
    }
    if (is_marker_call(source_, id) &&
        (operands.size() != 1 || !compatible(source_.shape_of(operands[0]), source_.shape_of(id)))) {
      return blame(id, invalid_input("a sharding custom call must have one operand, of its own shape"));
    }
    return is_identity(id) ? stand_for(id, bound_[operands[0]]) : add_computing(id);
  }

  [[nodiscard]] bool is_identity(hlo::instruction_id id) {
    const auto same_type = [&] { return types_of(id)[0] == graph_.values[leaves_of(source_.operands(id)[0])[0]].type; };
    switch (source_.opcode_of(id)) {
      case opcode::copy: return true;
      case opcode::custom_call: return is_marker_call(source_, id);
      case opcode::convert:
      case opcode::reshape: return same_type();
      case opcode::broadcast:
        return same_type() && std::ranges::is_sorted(source_.op_of(id).as<broadcast_op>().dimensions);
      default: return false;
    }
  }

  pool_range element_of(hlo::instruction_id tuple, const op& selection) {
    const pool_range types = leaf_type_range(source_.shape_id_of(tuple));
    const auto index = static_cast<std::size_t>(selection.as<get_tuple_element_op>().index);
    const std::uint32_t* const offsets = &element_offsets_[leaf_types_[source_.shape_id_of(tuple)]->first_offset];
    const std::uint32_t end = index + 1 < source_.shape_of(tuple).elements.size() ? offsets[index + 1] : types.count;
    return {bound_[tuple].first + offsets[index], end - offsets[index]};
  }

  result<void> add_entry_parameter(hlo::instruction_id id) {
    TESSERA_TRY(add_computing(id));
    graph_.nodes[node_id{graph_.nodes.size() - 1}].live = true;
    for (const value_id leaf : leaves_of(id)) {
      graph_.values[leaf].annotated = true;
      graph_.values[leaf].open = {};
    }
    return {};
  }

  /// An instruction that becomes a node of its own.
  result<void> add_computing(hlo::instruction_id id) {
    const opcode code = source_.opcode_of(id);
    operand_leaves(id);
    if (code == opcode::reshape) {
      // JAX wraps each broadcast of a size-1 dimension in a reshape there and back.
      const value& inner = graph_.values[scratch_[0]];
      if (graph_.nodes[inner.producer].code == opcode::reshape && !inner.annotated) {
        scratch_[0] = graph_.operands(graph_.nodes[inner.producer])[0];
      }
      if (graph_.values[scratch_[0]].type == types_of(id)[0]) return stand_for(id, add_to_pool(bindings_, scratch_));
    }
    result<annotation_reader::leaves> given = annotations_.read(id);
    if (!given) return blame(id, std::move(given).error());
    const auto results = graph_.results(graph_.nodes[add_node(code, id, scratch_, types_of(id))]);
    for (std::size_t leaf = 0; leaf < given->size(); ++leaf) {
      if ((*given)[leaf]) annotate(results[leaf], *(*given)[leaf]);
    }
    bind(id, add_to_pool(bindings_, results));
    return {};
  }

  /// An instruction that only passes on values of others. Its annotations become nodes.
  result<void> stand_for(hlo::instruction_id id, pool_range originals) {
    result<annotation_reader::leaves> given = annotations_.read(id);
    if (!given) return blame(id, std::move(given).error());
    if (given->empty()) {
      bind(id, originals);
      return {};
    }
    // Shardy's spelling pins results with marker calls, and writes {replicated} in the root for those left free.
    const bool replicated_is_free =
        annotations_.is_shardy() && id == source_.root(source_.entry()) && source_.opcode_of(id) == opcode::tuple;
    const pool_range marked{static_cast<std::uint32_t>(bindings_.size()), originals.count};
    for (std::uint32_t leaf = 0; leaf < originals.count; ++leaf) {
      value_id passed = bindings_[originals.first + leaf];
      const std::optional<annotation>& wanted = (*given)[leaf];
      if (wanted && !(replicated_is_free && wanted->where == placement_id::replicated)) {
        passed = constrained(passed, *wanted, id);
      }
      bindings_.push_back(passed);
    }
    bind(id, marked);
    return {};
  }

  value_id constrained(value_id original, annotation wanted, hlo::instruction_id id) {
    const value known = graph_.values[original];
    if (known.annotated && known.open.empty() && known.where == wanted.where && wanted.open.empty()) return original;
    const node_id copy = add_node(opcode::copy, id, {&original, 1}, {&known.type, 1});
    const value_id marked = graph_.results(graph_.nodes[copy])[0];
    annotate(marked, wanted);
    return marked;
  }

  void annotate(value_id id, annotation wanted) {
    value& target = graph_.values[id];
    target.annotated = true;
    target.where = wanted.where;
    target.open = wanted.open;
  }

  node_id add_node(opcode code, hlo::instruction_id id, std::span<const value_id> operands,
                   std::span<const type_id> result_types) {
    const node_id added = graph_.nodes.next_id();
    const bool is_tuple = code != opcode::copy && source_.shape_of(id).is_tuple();
    const std::uint8_t depth = is_tuple ? 0 : constant_depth(code, operands);
    pool_range tensors = add_to_pool(graph_.tensor_pool, operands);
    for (const type_id type : result_types) {
      graph_.tensor_pool.push_back(graph_.values.add({.type = type, .producer = added, .constant_depth = depth}));
      ++tensors.count;
    }
    const auto* const call = code == opcode::custom_call ? &source_.op_of(id).as<custom_call_op>() : nullptr;
    return graph_.nodes.add({.code = code,
                             .live = has_side_effect(code) || (call != nullptr && call->custom_call_has_side_effect),
                             .source = id,
                             .operand_count = static_cast<std::uint32_t>(operands.size()),
                             .tensors = tensors});
  }

  static bool has_side_effect(opcode code) noexcept {
    constexpr std::array effects{opcode::infeed,     opcode::outfeed,   opcode::recv,
                                 opcode::send,       opcode::recv_done, opcode::send_done,
                                 opcode::while_,     opcode::unknown,   opcode::rng_get_and_update_state,
                                 opcode::conditional};
    return !is_elementwise(code) && std::ranges::find(effects, code) != effects.end();
  }

  [[nodiscard]] std::uint8_t constant_depth(opcode code, std::span<const value_id> operands) const noexcept {
    if (code == opcode::constant || code == opcode::iota) return 1;
    const bool cheap =
        is_elementwise(code) || code == opcode::broadcast || code == opcode::reshape || code == opcode::transpose;
    if (!cheap) return 0;
    int deepest = 0;
    for (const value_id operand : operands) {
      if (!graph_.values[operand].floats()) return 0;
      deepest = std::max<int>(deepest, graph_.values[operand].constant_depth);
    }
    return static_cast<std::uint8_t>(deepest < max_constant_depth ? deepest + 1 : 0);
  }

  void schedule_live_nodes() {
    const auto use = [&](value_id id) {
      ++graph_.values[id].use_count;
      graph_.nodes[graph_.values[id].producer].live = true;
    };
    std::ranges::for_each(graph_.outputs, use);
    graph_.schedule.reserve(graph_.nodes.size());
    for (std::uint32_t index = graph_.nodes.size(); index-- > 0;) {
      const node& at = graph_.nodes[node_id{index}];
      if (!at.live) continue;
      graph_.schedule.push_back(node_id{index});
      std::ranges::for_each(graph_.operands(at), use);
    }
    std::ranges::reverse(graph_.schedule);
  }

  void bind(hlo::instruction_id id, pool_range values) {
    bound_[id] = values;
    if (traces_ != nullptr) traces_->push_back({id, small_vector<value_id, 2>(leaves_of(id))});
  }

  [[nodiscard]] std::span<const value_id> leaves_of(hlo::instruction_id id) const { return bound_[id].in(bindings_); }

  std::span<const value_id> operand_leaves(hlo::instruction_id id) {
    scratch_.clear();
    for (const hlo::instruction_id operand : source_.operands(id)) add_to_pool(scratch_, leaves_of(operand));
    return scratch_;
  }

  std::span<const type_id> types_of(hlo::instruction_id id) {
    return leaf_type_range(source_.shape_id_of(id)).in(type_pool_);
  }

  pool_range leaf_type_range(hlo::shape_id id) {
    if (!leaf_types_[id]) {
      const shape& whole = source_[id];
      leaf_list added{.types = {static_cast<std::uint32_t>(type_pool_.size()), 0},
                      .first_offset = static_cast<std::uint32_t>(element_offsets_.size())};
      for (const shape* leaf : leaves(whole)) {
        type_pool_.push_back(graph_.types.intern({leaf->type, leaf->sizes, {}, leaf->dynamic_dims}));
      }
      added.types.count = static_cast<std::uint32_t>(type_pool_.size()) - added.types.first;
      std::uint32_t offset = 0;
      for (const shape& element : whole.elements) {
        element_offsets_.push_back(std::exchange(offset, offset + static_cast<std::uint32_t>(leaf_count(element))));
      }
      leaf_types_[id] = added;
    }
    return leaf_types_[id]->types;
  }

  [[nodiscard]] error blame(hlo::instruction_id id, error failure) const {
    return graph_.blame({.source = id}, std::move(failure));
  }

  struct leaf_list {
    pool_range types;
    std::uint32_t first_offset = 0;  // In element_offsets_: the first leaf of each of a tuple's elements.
  };

  graph& graph_;
  const hlo::module& source_;
  annotation_reader annotations_;
  std::vector<instruction_trace>* traces_;
  std::vector<frame> frames_;
  id_vector<hlo::instruction_id, pool_range> bound_;  // In bindings_, for the latest call of its computation.
  std::vector<value_id> bindings_;
  id_vector<hlo::shape_id, std::optional<leaf_list>> leaf_types_;
  std::vector<type_id> type_pool_;
  std::vector<std::uint32_t> element_offsets_;
  std::vector<value_id> scratch_;
};

inline result<void> check_static_shapes(const graph& flat) {
  for (const node_id id : flat.schedule) {
    for (const value_id made : flat.results(flat.nodes[id])) {
      if (flat.type_of(made).dynamic_dims.empty()) continue;
      return flat.blame(flat.nodes[id],
                        unsupported("the dynamic shape ", flat.type_of(made), " cannot be partitioned"));
    }
  }
  return {};
}

}  // namespace flattening

result<graph> flatten(const hlo::module& program, const spmd_options& options, std::vector<instruction_trace>* traces) {
  if (!options.assume_verified) TESSERA_TRY(hlo::verify(program));
  const int devices = options.devices ? *options.devices : named_device_count(program).value_or(1);
  if (devices < 1 || options.replicas.value_or(1) < 1) {
    return invalid_input("there must be at least one device and one replica");
  }
  graph flat{.source = program, .device_count = devices};
  flat.placements.intern(placement(devices));
  TESSERA_TRY_ASSIGN(std::optional<mesh_table> meshes, shardy_meshes(program));
  TESSERA_TRY(flattening::flattener(flat, annotation_reader(flat, std::move(meshes)), traces).run());
  TESSERA_TRY(flattening::check_static_shapes(flat));
  return flat;
}

}  // namespace tessera::detail
