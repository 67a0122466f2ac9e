// Lets equal layers be solved once. Sites that are alike, and whose surroundings are alike for some links around,
// become one site that runs as often and holds as much as all of them.
#pragma once

#include <tessera/search/detail/sites.hpp>

namespace tessera::search::detail {

void tie_layers(site_graph& program);

}  // namespace tessera::search::detail
