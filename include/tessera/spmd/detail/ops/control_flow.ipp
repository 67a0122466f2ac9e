// Loops, branches and calls that are not inlined. Each region is lowered first, and then given the tiles that it asked
// for (emit/regions.hpp):
//
//   while over (i, x, w), whose body needs w whole      all-gather(w) once, and a while over (i, x's tile, all of w)

#include <algorithm>
#include <array>

#include <tessera/hlo/views.hpp>
#include <tessera/spmd/detail/choose/passing.hpp>
#include <tessera/spmd/detail/emit/emit.hpp>
#include <tessera/spmd/detail/graph/carried.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>
#include <tessera/spmd/detail/ops/movement.hpp>

namespace tessera::detail {
namespace lower_control_flow_impl {

/// Where a region is to give `output` for the value `taker`: on one device if that is where it is annotated to be.
inline placement_id handed_over(const graph& flat, value_id output, value_id taker) {
  const placement_id wanted = flat.values[taker].where;
  return wanted == placement_id::replicated && flat.type_of(taker).is_array() ? flat.producer_of(output).home : wanted;
}

/// Whether the region rotates a split dimension, and its computation has no caller but the one loop.
inline bool is_pipelined(const graph& flat, const region& part) {
  const auto rotates = [&](node_id id) { return movement::rotates_split_dim(flat, flat.nodes[id]); };
  const auto calls = [&](hlo::instruction_id id) {
    return std::ranges::count(flat.source.callees(id), part.source) > 0;
  };
  return std::ranges::any_of(part.schedule, rotates) &&
         std::ranges::count_if(hlo::all_instructions(flat.source), calls) == 1;
}

}  // namespace lower_control_flow_impl

void lower_while(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const region_id condition_id = at.first_region;
  const region_id body_id = nth_region(at.first_region, 1);
  const region& condition = flat.regions[condition_id];
  const region& body = flat.regions[body_id];
  const small_vector<carried_value, 8> carried = carried_by(flat, at);
  region_tuple tuple{.trips = flat.trips_of(at)};
  context.regions.open(condition_id, tuple);
  context.regions.open(body_id, tuple);
  for (const carried_value& each : carried) {
    // An accumulator is brought in by its one user, which knows by then whether it adds partial sums.
    if (each.only_accumulates) continue;
    const placement_id where = lower_control_flow_impl::handed_over(flat, each.next, each.in_body);
    const opcode combiner = flat.combiner_of(each.in_body);
    const int number = context.bring_in(each.in_body, where, combiner);
    context.regions.within(condition_id, [&] {
      context.define(each.in_condition, {context.regions.tuple_element(condition_id, number), where, combiner});
    });
  }
  lower_region(context, body_id);
  lower_region(context, condition_id);
  if (context.failed()) return;

  const value_id goes_on = condition.outputs[0];
  const local_id verdict =
      context.regions.within(condition_id, [&] { return context.tile_of(goes_on, flat.values[goes_on].manual); });
  const term next = context.regions.within(body_id, [&] {
    local_list changed;
    for (const carried_value& each : carried)
      changed.push_back(context.tile_like(each.next, *context.versions.first(each.in_body)));
    local_list elements;  // Only now is the tuple complete.
    for (int number = 0; number < tuple.outside.size(); ++number)
      elements.push_back(context.regions.tuple_element(body_id, number));
    for (int index = 0; index < carried.size(); ++index) {
      elements[context.regions.element_of(carried[index].in_body)] = changed[index];
    }
    return context.writer.tuple(elements);
  });

  const std::array callees{context.regions.close(condition_id, verdict), context.regions.close(body_id, next)};
  const local_id start = context.writer.tuple(tuple.outside);
  std::optional<hlo::raw_attribute> mark;
  if (context.options.annotate_pipelined_loops &&
      (lower_control_flow_impl::is_pipelined(flat, body) || lower_control_flow_impl::is_pipelined(flat, condition))) {
    mark = {"is_pipelined_while_loop", "\"true\""};
  }
  const term loop =
      context.writer.restate(at.source, {&start, 1}, context.writer.output().shape_id_of(start), callees, mark);
  for (const carried_value& each : carried) {
    if (flat.values[each.result].use_count == 0) continue;
    const version inside = *context.versions.first(each.in_body);
    const term element = context.writer.tuple_element(loop, context.regions.element_of(each.in_body));
    context.define(each.result, {element, inside.where, inside.combiner});
  }
}

void lower_conditional(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const auto results = flat.results(at);
  const value_id selector = flat.operands(at)[0];
  local_list operands{context.tile_of(selector, flat.values[selector].manual)};
  small_vector<hlo::computation_id, 4> callees;
  hlo::shape_id result{};
  small_vector<placement_id, 4> places;
  for (std::size_t leaf = 0; leaf < results.size(); ++leaf) {
    places.push_back(
        lower_control_flow_impl::handed_over(flat, flat.regions[at.first_region].outputs[leaf], results[leaf]));
  }
  for (std::size_t index = 0; index < flat.source.callees(at.source).size(); ++index) {
    const region_id branch = nth_region(at.first_region, index);
    region_tuple tuple;
    context.regions.open(branch, tuple);
    lower_region(context, branch);
    if (context.failed()) return;
    const term root = context.regions.within(branch, [&] {
      local_list outputs;
      for (std::size_t leaf = 0; leaf < results.size(); ++leaf) {
        outputs.push_back(
            context.tile_of(flat.regions[branch].outputs[leaf], places[leaf], flat.combiner_of(results[leaf])));
      }
      return context.writer.tuple(outputs);
    });
    result = context.writer.output().shape_id_of(root);
    callees.push_back(context.regions.close(branch, root));
    operands.push_back(context.writer.tuple(tuple.outside));
  }
  const term choice = context.writer.restate(at.source, operands, result, callees);
  for (std::size_t leaf = 0; leaf < results.size(); ++leaf) {
    context.define(results[leaf], {context.writer.tuple_element(choice, static_cast<int>(leaf)), places[leaf],
                                   flat.combiner_of(results[leaf])});
  }
}

void lower_shared_call(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const region& callee = flat.regions[at.first_region];
  local_list arguments;
  for (const value_id input : callee.inputs) {
    arguments.push_back(
        context.tile_of(flat.operands(at)[arguments.size()], flat.values[input].where, flat.combiner_of(input)));
  }
  const hlo::computation_id written = context.regions.computation_of(at.first_region);
  const term call =
      writer.make_calling(opcode::call, arguments, writer.shape_of(writer.output().root(written)), {&written, 1});
  for (int leaf = 0; const value_id output : callee.outputs) {
    context.define(flat.results(at)[leaf],
                   {writer.tuple_element(call, leaf), flat.values[output].where, flat.combiner_of(output)});
    ++leaf;
  }
}

}  // namespace tessera::detail
