// Builds the choice graph, with the choices that the ops make when each looks only at itself.
//
// It walks the program as emission will, and notes the versions that would be made, but writes no instruction.
#pragma once

#include <tessera/spmd/detail/choose/choice_graph.hpp>

namespace tessera::detail {

/// `versions` is the table that the graph's chooser reads. It is empty before and after.
void make_first_choices(choice_graph& problem, version_table& versions);

}  // namespace tessera::detail
