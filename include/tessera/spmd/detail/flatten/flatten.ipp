#include <algorithm>
#include <string>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/ir/detail/wrappers.hpp>
#include <tessera/spmd/detail/flatten/async.hpp>
#include <tessera/spmd/detail/flatten/control_flow.hpp>
#include <tessera/spmd/detail/flatten/control_order.hpp>
#include <tessera/spmd/detail/flatten/flatten.hpp>
#include <tessera/spmd/detail/flatten/manual.hpp>
#include <tessera/spmd/detail/flatten/manual_scope.hpp>
#include <tessera/spmd/detail/flatten/plain_ops.hpp>
#include <tessera/spmd/detail/flatten/random.hpp>
#include <tessera/spmd/detail/flatten/schedule.hpp>
#include <tessera/spmd/detail/flatten/shared_calls.hpp>

namespace tessera::detail {
namespace flatten_impl {

/// A computation that is being read.
struct frame {
  hlo::computation_id computation{};
  node_scope scope;
  std::optional<hlo::instruction_id> caller;
  std::optional<value_span> argument;  ///< Of a loop's or a branch's computation. A call's are its operands.
  region_id first_region{};            ///< Of that loop or conditional.
  bool is_shared = false;              ///< Whether it is read once for all its callers.
  std::size_t next = 0;
};

/// Walks from the entry into its callees, without recursion, and hands each instruction to the part that reads its
/// kind.
class flattener {
 public:
  flattener(graph& flat, const spmd_options& options, std::vector<instruction_trace>* traces)
      : graph_(flat), source_(flat.source), options_(options), out_(flat, traces) {}

  result<void> run() {
    if (const auto& header = annotations_.reader.shardy_header(); header && !header->meshes)
      return header->meshes.error();
    push({source_.entry(), {.region = graph_.regions.add({.source = source_.entry()}), .is_entry = true}});
    TESSERA_TRY(order_.read_dependencies());
    TESSERA_TRY(ops_.add_entry_parameters(options_.infer_parameters));
    for (std::size_t steps = 0; !frames_.empty(); ++steps) {
      // Most modules are done before this, and are spared the count.
      if (steps == 2 * source_.instruction_count()) TESSERA_TRY(shared_.choose());
      const frame& current = frames_.back();
      const auto instructions = source_.instructions(current.computation);
      const hlo::instruction_id id = current.next < instructions.size()
                                         ? instructions[current.next]
                                         : current.caller.value_or(source_.root(current.computation));
      if (result<void> done = advance(); !done) return graph_.blame({.source = id}, std::move(done).error());
    }
    graph_.placements.settle_orders();
    schedule_live_nodes(graph_, annotations_.finish_groups());
    return settle_random_counter(graph_);
  }

 private:
  void push(const frame& next) { out_.scope = frames_.emplace_back(next).scope; }

  result<void> advance() {
    frame& current = frames_.back();
    if (current.next == 0 && current.caller && !current.is_shared && shared_.is_chosen(current.computation)) {
      const value_list arguments =
          current.argument ? value_list(*current.argument) : out_.operand_leaves(*current.caller);
      TESSERA_TRY_ASSIGN(const bool shares, shared_.can_call(current.computation, arguments));
      if (shares) return call_shared(arguments);
    }
    const auto instructions = source_.instructions(current.computation);
    // Only now is it certain that the previous instruction has all its nodes.
    if (!order_.empty() && current.next > 0) order_.end(instructions[current.next - 1]);
    if (current.next == instructions.size()) return finish_frame(out_.leaves_of(source_.root(current.computation)));
    if (!order_.empty()) order_.begin(instructions[current.next]);
    return read(instructions[current.next++]);
  }

  result<void> read(hlo::instruction_id id) {
    const op& operation = source_.op_of(id);
    const auto operands = source_.operands(id);
    switch (operation.code()) {
      case opcode::parameter: return bind_parameter(id);
      case opcode::tuple: return annotations_.stand_for(id, out_.keep(out_.operand_leaves(id)));
      case opcode::get_tuple_element:
        return annotations_.stand_for(id, out_.element_of(operands[0], operation.as<get_tuple_element_op>().index));
      case opcode::call:
      case opcode::fusion: return enter_callee(id);
      case opcode::while_:
      case opcode::conditional: return enter_control_flow(id);
      case opcode::async_start: return is_to_be_partitioned(id) ? enter_callee(id) : add_opaque_start(id);
      case opcode::copy_start: return bind_start(out_, annotations_, id, out_.leaves_of(operands[0]));
      case opcode::all_gather_start:
      case opcode::collective_permute_start: return add_collective_start(id);
      case opcode::all_gather_done:
      case opcode::async_done:
      case opcode::collective_permute_done:
      case opcode::copy_done:
        return annotations_.stand_for(id, out_.element_of(operands[0], element_when_done(operation.code())));
      default: break;
    }
    if (is_transfer(operation.code()))
      return (start_of(operation.code()) ? add_transfer_done : add_transfer)(out_, annotations_, id);
    const std::optional<marker_kind> kind = marker_of(operation);
    if (!kind) return ops_.add(id);
    return is_manual_boundary(*kind) ? cross_manual_boundary(out_, annotations_, id, *kind)
                                     : annotations_.add_marker(id, *kind);
  }

  result<void> bind_parameter(hlo::instruction_id id) {
    const frame& current = frames_.back();
    if (!current.caller) return {};
    if (current.is_shared) return annotations_.stand_for(id, out_.leaves_of(id));
    if (current.argument) return annotations_.stand_for(id, *current.argument);
    const auto number = static_cast<std::size_t>(source_.op_of(id).as<parameter_op>().number);
    return annotations_.stand_for(id, out_.leaves_of(source_.operands(*current.caller)[number]));
  }

  result<void> enter_callee(hlo::instruction_id id) {
    TESSERA_TRY_ASSIGN(const placement_id manual, manual_scope_of(out_, id, out_.operand_leaves(id)));
    const bool offloads = hlo::frontend_attribute(source_.raw_attributes(id), compute_type_key).has_value();
    const node_scope inside{
        .region = out_.scope.region, .manual = manual, .offloaded_by = offloads ? id : out_.scope.offloaded_by};
    push({source_.callees(id)[0], inside, id});
    return {};
  }

  result<void> enter_control_flow(hlo::instruction_id id) {
    TESSERA_TRY_ASSIGN(const placement_id manual, manual_scope(out_, out_.operand_leaves(id)));
    const region_id first = graph_.regions.next_id();
    for (const hlo::computation_id callee : source_.callees(id)) graph_.regions.add({.source = callee});
    enter_region(id, first, 0, manual);
    return {};
  }

  void enter_region(hlo::instruction_id id, region_id first, std::size_t index, placement_id manual) {
    push({.computation = source_.callees(id)[index],
          .scope = {.region = nth_region(first, index), .manual = manual, .offloaded_by = out_.scope.offloaded_by},
          .caller = id,
          .first_region = first});
    frames_.back().argument = add_region_inputs(out_, id, index);
  }

  /// The first time, this only starts to read the computation, and `advance` comes back here once that is done.
  result<void> call_shared(value_span arguments) {
    const frame current = frames_.back();
    if (const std::optional<region_id> known = shared_.region_of(current.computation))
      return finish_frame(shared_.add_call(*current.caller, *known, arguments));
    const node_scope inside{.region = shared_.open_region(current.computation),
                            .manual = current.scope.manual,
                            .offloaded_by = current.scope.offloaded_by};
    push({.computation = current.computation, .scope = inside, .caller = current.caller, .is_shared = true});
    return {};
  }

  result<void> finish_frame(value_span outputs) {
    const frame finished = frames_.back();
    frames_.pop_back();
    if (!finished.caller) return finish_entry(outputs);
    out_.scope = frames_.back().scope;
    const hlo::instruction_id id = *finished.caller;
    if (!finished.is_shared && !finished.argument) {
      if (is_start(source_.opcode_of(id))) return bind_start(out_, annotations_, id, outputs);
      TESSERA_TRY_ASSIGN(outputs, with_global_tokens(out_, id, outputs));
      return annotations_.stand_for(id, outputs);
    }
    const region_id region = finished.scope.region;
    const placement_id manual = finished.scope.manual;
    add_to_pool(graph_.regions[region].outputs, outputs);
    if (finished.is_shared) {
      graph_.shared_regions.push_back(region);
      return {};
    }
    if (const std::size_t next = hlo::index_of(region) - hlo::index_of(finished.first_region) + 1;
        next < source_.callees(id).size()) {
      enter_region(id, finished.first_region, next, manual);
      return {};
    }
    TESSERA_TRY_ASSIGN(const value_span results, add_control_flow(out_, effects_, id, finished.first_region, manual));
    return annotations_.stand_for(id, results);
  }

  result<void> finish_entry(value_span outputs) {
    TESSERA_TRY_ASSIGN(const annotation_reader::leaves given, annotations_.reader.results_in_header());
    TESSERA_TRY_ASSIGN(outputs, annotations_.constrained(outputs, given, source_.root(source_.entry())));
    add_to_pool(graph_.regions[region_id::entry].outputs, outputs);
    return check_outputs_are_global(out_, annotations_.reader);
  }

  [[nodiscard]] bool is_to_be_partitioned(hlo::instruction_id start) const {
    const auto thread = hlo::find_attribute(source_.raw_attributes(start), "async_execution_thread");
    const std::vector<std::string>& threads = options_.execution_threads;
    return threads.empty() || !thread || std::ranges::count(threads, hlo::unquote(*thread)) != 0;
  }

  /// For an async-start on a thread that is not to be partitioned.
  result<void> add_opaque_start(hlo::instruction_id id) {
    TESSERA_TRY_ASSIGN(const placement_id manual, manual_scope_of(out_, id, out_.operand_leaves(id)));
    if (!graph_.placements[manual].replicated_axes().empty()) TESSERA_TRY(effects_.must_stay(id));
    const node work{.code = opcode::async_start, .kind = node_kind::opaque, .live = true, .source = id};
    return bind_start(out_, annotations_, id, add_started_work(out_, work, manual));
  }

  result<void> add_collective_start(hlo::instruction_id id) {
    TESSERA_TRY_ASSIGN(const placement_id manual, manual_scope_of(out_, id, out_.operand_leaves(id)));
    return bind_start(out_, annotations_, id,
                      add_started_work(out_, {.code = source_.opcode_of(id), .source = id}, manual));
  }

  graph& graph_;
  const hlo::module& source_;
  const spmd_options& options_;
  std::vector<frame> frames_;
  graph_builder out_;
  annotator annotations_{out_};
  effect_table effects_{graph_};
  plain_ops ops_{out_, annotations_, effects_};
  control_order order_{out_};
  shared_calls shared_{out_};
};

}  // namespace flatten_impl

result<graph> flatten(const hlo::module& program, std::optional<hlo::module> rewritten, device_counts counts,
                      const spmd_options& options, std::vector<instruction_trace>* traces) {
  const auto expanded = rewritten ? std::make_shared<const hlo::module>(*std::move(rewritten)) : nullptr;
  graph flat{
      {.device_count = counts.partitions, .replica_count = counts.replicas}, expanded, expanded ? *expanded : program};
  TESSERA_TRY(flatten_impl::flattener(flat, options, traces).run());
  return flat;
}

}  // namespace tessera::detail
