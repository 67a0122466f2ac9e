#include <algorithm>
#include <ranges>
#include <vector>

#include <tessera/hlo/call_order.hpp>
#include <tessera/hlo/detail/flops.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/match/price.hpp>
#include <tessera/report/detail/predict_time.hpp>
#include <tessera/report/detail/traffic.hpp>

namespace tessera::report::detail {
namespace predict_time_impl {

using hlo::instruction_id;

inline result<double> collective_seconds(const hlo::module& program, instruction_id id, device_counts counts,
                                         const cost::interconnect& links) {
  TESSERA_TRY_ASSIGN(const std::int64_t bytes, bytes_received(program, id, counts));
  if (!receives_data(program.opcode_of(id)))
    return match::price_of(program.op_of(id), bytes, counts, {.links = &links});
  const digit anyone{counts.total(), 1};
  return seconds_of({.bytes = static_cast<double>(bytes), .axes = {&anyone, 1}}, links);
}

inline std::vector<bool> stored_results(const hlo::module& program) {
  std::vector<bool> is_stored(program.instruction_count());
  for (const hlo::computation_id computation : hlo::computations(program)) {
    is_stored[index_of(program.root(computation))] = true;
    for (const instruction_id id : std::views::reverse(program.instructions(computation))) {
      const opcode code = program.opcode_of(id);
      if (!reads_stored_operands(code) && !((is_view(code) || is_tuple_op(code)) && is_stored[index_of(id)])) continue;
      for (const instruction_id operand : program.operands(id)) is_stored[index_of(operand)] = true;
    }
  }
  return is_stored;
}

inline cost::work work_of(const hlo::module& program, instruction_id id, bool is_stored) {
  const opcode code = program.opcode_of(id);
  const auto operands = program.operands(id);
  const auto bytes_of = [&](instruction_id each) { return static_cast<double>(bytes_in(program.shape_of(each))); };
  op_bytes arrays{.results = bytes_of(id)};
  for (const instruction_id operand : operands) arrays.operands += bytes_of(operand);
  if (updates_in_place(code)) arrays.update = bytes_of(code == opcode::scatter ? operands.back() : operands[1]);
  const std::string_view type = is_product(code) ? name_of(program.shape_of(operands[0]).type) : "";
  return {hlo::detail::flops_of(program, id), type, memory_traffic(code, arrays, is_stored)};
}

}  // namespace predict_time_impl

result<step_time> predict_time(const hlo::module& per_device, device_counts counts, const cost::machine& cluster) {
  using namespace predict_time_impl;
  const std::vector<bool> is_stored = stored_results(per_device);
  std::vector<double> seconds;
  for (const instruction_id id : hlo::all_instructions(per_device)) {
    if (transfer_of(per_device.opcode_of(id))) {
      TESSERA_TRY_ASSIGN(seconds.emplace_back(), collective_seconds(per_device, id, counts, cluster.links));
    } else {
      seconds.push_back(cluster.seconds_of(work_of(per_device, id, is_stored[index_of(id)])));
    }
  }
  const std::vector<frequency> how_often =
      frequencies(per_device, [&](instruction_id id) { return seconds[index_of(id)]; });
  step_time found{cluster.name};
  for (const instruction_id id : hlo::all_instructions(per_device)) {
    const opcode code = per_device.opcode_of(id);
    double& part = transfer_of(code) ? found.collectives : (is_product(code) ? found.products : found.memory);
    part += seconds[index_of(id)] * static_cast<double>(how_often[index_of(id)].counted_runs);
  }
  return found;
}

}  // namespace tessera::report::detail
