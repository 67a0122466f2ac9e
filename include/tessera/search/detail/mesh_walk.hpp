// Looks for the best shapes of a mesh without drafting all: 32,768 devices have 470 with up to four axes.
//
// It starts from the shapes with one or two axes. From the best so far it moves a prime factor to another axis, or to a
// new one, until that finds nothing better. The last axis has neighbouring devices, so the order says how the mesh lies
// on the hardware.
#pragma once

#include <tessera/search/detail/draft.hpp>
#include <tessera/search/search.hpp>

namespace tessera::search::detail {

using mesh_sizes = std::vector<int>;

/// With at most `most_axes` axes, none of size 1 unless there is one device.
[[nodiscard]] std::vector<mesh_sizes> shapes_of(int devices, std::size_t most_axes);

/// The drafts of all shapes that were tried, the best first. There is one at least, however soon it is stopped.
[[nodiscard]] std::vector<draft> walk_meshes(std::vector<mesh_sizes> starts, bool may_move, const site_graph& program,
                                             const cost::machine& cluster, memory_model memory,
                                             const search_options& options);

}  // namespace tessera::search::detail
