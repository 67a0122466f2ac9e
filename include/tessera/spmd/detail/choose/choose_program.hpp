// Chooses for the whole program, before anything is emitted.
//
//   first_choices.hpp     each op takes what is cheapest for itself, which gives a choice graph (choice_graph.hpp)
//   improve_choices.hpp   a search lowers the graph's total cost
//   here                  what changed is written into `chooser::settled`, which the lowerings then follow
#pragma once

#include <tessera/spmd/detail/choose/choice_graph.hpp>

namespace tessera::detail {

/// `versions` is the table that `choices` reads. It is empty before and after.
void choose_program(chooser& choices, version_table& versions, const memory_policy& memory);

/// Makes emission follow the graph's present choices.
void settle(const choice_graph& problem);

}  // namespace tessera::detail
