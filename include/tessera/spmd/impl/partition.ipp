#include <chrono>

#include <tessera/spmd/detail/partitioner.hpp>
#include <tessera/spmd/partition.hpp>

namespace tessera {
namespace detail {

partitioner::partitioner(graph& flat, const spmd_options& options, hlo::module& output)
    : graph_(flat),
      options_(options),
      writer_(flat.source, output),
      strategist_(flat, options.reshard),
      states_(flat.values.size()) {
  versions_.reserve(flat.values.size());
}

result<void> partitioner::run() {
  for (const node_id id : graph_.schedule) {
    const node& at = graph_.nodes[id];
    if (at.code == opcode::parameter) {
      lower_parameter(at);
    } else if (at.code == opcode::constant && graph_.source.shape_of(at.source).is_tuple()) {
      lower_tuple_constant(at);
    } else if (graph_.results(at).size() != 1 || !is_made_on_demand(graph_.results(at)[0])) {
      lower_by_rule(at);
    }
    if (failure_) return *std::move(failure_);
  }
  lower_outputs();
  if (failure_) return *std::move(failure_);
  write_header();
  return {};
}

void partitioner::lower_tuple_constant(const node& at) {
  const tiles parts =
      writer_.leaves_of(writer_.restate(at.source, {}, writer_.output().intern(graph_.source.shape_of(at.source))));
  for (int leaf = 0; leaf < parts.size(); ++leaf) {
    define(graph_.results(at)[static_cast<std::size_t>(leaf)], parts[leaf], placement_id::replicated);
  }
}

}  // namespace detail

result<partitioned> partition(const hlo::module& program, const spmd_options& options) {
  using clock = std::chrono::steady_clock;
  const auto seconds_since = [](clock::time_point then) {
    return std::chrono::duration<double>(clock::now() - then).count();
  };
  partitioned answer;
  const clock::time_point start = clock::now();
  {
    TESSERA_TRY_ASSIGN(detail::graph flat, detail::flatten(program, options));
    TESSERA_TRY(detail::attach_rules(flat, options));
    detail::propagate_placements(flat);
    answer.statistics.propagate_seconds = seconds_since(start);
    TESSERA_TRY(detail::partitioner(flat, options, answer.program).run());
  }
  answer.statistics.partition_seconds = seconds_since(start) - answer.statistics.propagate_seconds;
  return answer;
}

}  // namespace tessera
