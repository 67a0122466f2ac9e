// The search for any IR that models the concepts of ir/concepts.hpp.
#pragma once

#include <tessera/search/search.hpp>
#include <tessera/spmd/adapt.hpp>

namespace tessera::search {

/// Annotates the parameters, the outputs and as few other values as it can. After an error the graph is as it was.
template <annotatable_ir Ir>
result<plan> annotate_in_place(Ir& ir, const spmd_options& options, const search_options& searching = {}) {
  tessera::detail::graph_reader<Ir> reader;
  TESSERA_TRY(reader.read(ir));
  TESSERA_TRY_ASSIGN(const spmd_options limited,
                     tessera::detail::within(limits_of(ir), reader.graph.with_rules(options)));
  TESSERA_TRY_ASSIGN(plan found, find_plan(reader.graph.program(), limited, searching));
  const hlo::instruction_id root = found.program.root(found.program.entry());
  if (const sharding* const outputs = found.program.sharding_of(root)) {
    for (auto how = outputs->elements().begin(); const ir_value_t<Ir> value : ir_traits<Ir>::outputs(ir))
      ir_traits<Ir>::annotate(ir, value, *how++);
  }
  for (const auto& [value, id] : reader.values) {
    if (const sharding* chosen = found.program.sharding_of(id)) ir_traits<Ir>::annotate(ir, value, *chosen);
  }
  return found;
}

}  // namespace tessera::search
