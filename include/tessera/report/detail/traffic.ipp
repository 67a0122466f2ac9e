#include <algorithm>
#include <ranges>

#include <tessera/hlo/call_order.hpp>
#include <tessera/hlo/detail/trip_count.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/match/price.hpp>
#include <tessera/report/detail/arithmetic.hpp>
#include <tessera/report/detail/traffic.hpp>

namespace tessera::report::detail {

std::int64_t bytes_in(const shape& whole) {
  std::int64_t total = 0;
  for (const shape* leaf : leaves(whole)) total = capped_sum(total, leaf->is_array() ? leaf->byte_size() : 0);
  return total;
}

std::optional<opcode> transfer_of(opcode code) noexcept {
  const opcode work = synchronous_form(code);
  return is_collective(work) || work == opcode::recv ? std::optional(work) : std::nullopt;
}

std::vector<shape> arrays_received(const hlo::module& program, hlo::instruction_id id) {
  const opcode code = program.opcode_of(id);
  const shape& given = program.shape_of(id);
  const bool has_context = is_start(code) && code != opcode::all_reduce_start && given.elements.size() > 1;
  std::vector<shape> arrays;
  for (const shape* leaf : leaves(has_context ? given.elements[receives_data(code) ? 0 : 1] : given))
    arrays.push_back(array_shape(leaf->type, leaf->sizes));
  return arrays;
}

result<std::int64_t> bytes_received(const hlo::module& program, hlo::instruction_id id, device_counts counts) {
  const std::optional<opcode> code = transfer_of(program.opcode_of(id));
  if (!code) return 0;
  const op& collective = program.op_of(id);
  if (match::pattern_of(*code) == cost::pattern::permute) {
    const std::int64_t bytes = bytes_in(tuple_shape(arrays_received(program, id)));
    return receives_data(*code) ? bytes : match::bytes_received(collective, bytes, counts);
  }
  std::int64_t total = 0;
  for (const hlo::instruction_id operand : program.operands(id)) {
    TESSERA_TRY_ASSIGN(const std::int64_t bytes,
                       match::bytes_received(collective, bytes_in(program.shape_of(operand)), counts));
    total = capped_sum(total, bytes);
  }
  return total;
}

std::vector<frequency> frequencies(const hlo::module& program,
                                   const std::function<double(hlo::instruction_id)>& cost_of) {
  const std::vector<hlo::computation_id> order = hlo::callees_first(program);
  std::vector<double> costs(program.computation_count());
  const auto cost = [&](hlo::computation_id callee) { return costs[index_of(callee)]; };
  const auto trips_of = [&](hlo::instruction_id id) -> std::optional<std::int64_t> {
    return repeats_callees(program.opcode_of(id)) ? hlo::detail::trip_count(program, id) : 1;
  };
  const auto takes_one_callee = [&](hlo::instruction_id id) { return runs_one_callee(program.opcode_of(id)); };
  for (const hlo::computation_id computation : order) {
    for (const hlo::instruction_id id : program.instructions(computation)) {
      double inner = 0;
      for (const hlo::computation_id callee : program.callees(id)) {
        inner = takes_one_callee(id) ? std::max(inner, cost(callee)) : inner + cost(callee);
      }
      costs[index_of(computation)] +=
          cost_of(id) + (inner * static_cast<double>(trips_of(id).value_or(hlo::detail::guessed_trips)));
    }
  }

  std::vector<frequency> of_computations(program.computation_count());
  std::vector<frequency> found(program.instruction_count());
  of_computations[index_of(program.entry())] = {.runs = 1, .counted_runs = 1};
  for (const hlo::computation_id computation : std::views::reverse(order)) {
    const frequency own = of_computations[index_of(computation)];
    for (const hlo::instruction_id id : program.instructions(computation)) {
      found[index_of(id)] = own;
      const auto callees = program.callees(id);
      if (callees.empty() || continues_async(program.opcode_of(id))) continue;
      const std::optional<std::int64_t> trips = trips_of(id);
      const hlo::computation_id* const costliest = &*std::ranges::max_element(callees, {}, cost);
      for (const hlo::computation_id& callee : callees) {
        frequency& inner = of_computations[index_of(callee)];
        inner.runs = capped_sum(inner.runs, capped_product(own.runs, trips.value_or(hlo::detail::guessed_trips)));
        inner.is_guessed = inner.is_guessed || own.is_guessed || !trips;
        if (takes_one_callee(id) && &callee != costliest) continue;
        inner.counted_runs = capped_sum(inner.counted_runs,
                                        capped_product(own.counted_runs, trips.value_or(hlo::detail::guessed_trips)));
      }
    }
  }
  return found;
}

result<traffic> traffic_of(const hlo::module& program, device_counts counts) {
  traffic found;
  for (const hlo::instruction_id id : hlo::all_instructions(program)) {
    result<std::int64_t> received = bytes_received(program, id, counts);
    if (!received) return std::move(received).error().or_at(program.place_of(id));
    found.bytes_each.push_back(*received);
  }
  found.how_often =
      frequencies(program, [&](hlo::instruction_id id) { return static_cast<double>(found.bytes_each[index_of(id)]); });
  for (const hlo::instruction_id id : hlo::all_instructions(program)) {
    const frequency& own = found.how_often[index_of(id)];
    if (own.runs == 0) continue;
    found.bytes = capped_sum(found.bytes, capped_product(found.bytes_each[index_of(id)], own.counted_runs));
    if (!arithmetic_of(program, id)) found.uncounted.push_back(id);
    if (repeats_callees(program.opcode_of(id)) && !hlo::detail::trip_count(program, id))
      found.guessed_loops.push_back(id);
  }
  return found;
}

std::vector<double> flops_in_one_run(const hlo::module& program,
                                     const std::function<double(hlo::instruction_id)>& copies_of) {
  std::vector<double> flops;
  for (const hlo::instruction_id id : hlo::all_instructions(program))
    flops.push_back(arithmetic_of(program, id).value_or(cost::work{}).flops * (copies_of ? copies_of(id) : 1));
  const std::vector<frequency> how_often =
      frequencies(program, [&](hlo::instruction_id id) { return flops[index_of(id)]; });
  for (std::size_t index = 0; index < flops.size(); ++index)
    flops[index] *= static_cast<double>(how_often[index].counted_runs);
  return flops;
}

}  // namespace tessera::report::detail
