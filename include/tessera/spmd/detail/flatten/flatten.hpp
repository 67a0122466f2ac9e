// The passes that turn a module into a graph with rules. `flatten` inlines calls, dissolves tuples, drops dead code and
// identities, and reads the annotations:
//
//   f(p) { ROOT t = tuple(exp(p), log(p)) }
//
//   x = parameter(0), sharding={S}                   v0 = parameter, annotated with S
//   c = call(x), to_apply=f                 ->       v1 = exp(v0)
//   y = get-tuple-element(c), index=0                v2 = constraint(v1), annotated with T
//   ROOT z = copy(y), sharding={T}                   the output is v2
//
// flatten.ipp walks the module. The other files each read one kind of instruction, through graph_builder.hpp.
#pragma once

#include <optional>
#include <vector>

#include <tessera/spmd/detail/graph/graph.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {

/// Which values an instruction of the source stands for. One in a called computation has a trace for each call.
struct instruction_trace {
  hlo::instruction_id instruction{};
  small_vector<value_id, 2> leaves;
};

/// The graph is of `rewritten` if there is one, but the traces are of `program`.
/// Requires: the module is valid.
[[nodiscard]] result<graph> flatten(const hlo::module& program, std::optional<hlo::module> rewritten,
                                    device_counts counts, const spmd_options& options,
                                    std::vector<instruction_trace>* traces);

/// Gives each live node from `first` on the rule of its op.
[[nodiscard]] result<void> attach_rules(graph& flat, const spmd_options& options, node_id first = {});

}  // namespace tessera::detail
