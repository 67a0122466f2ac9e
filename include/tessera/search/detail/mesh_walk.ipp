#include <algorithm>
#include <set>

#include <tessera/match/groups.hpp>
#include <tessera/search/detail/mesh_walk.hpp>

namespace tessera::search::detail {
namespace mesh_walk_impl {

constexpr std::size_t drafts_followed = 2;

inline std::vector<mesh_sizes> neighbours_of(const mesh_sizes& sizes) {
  // With an empty axis in each gap.
  mesh_sizes spaced{1};
  for (const int size : sizes) spaced.insert(spaced.end(), {size, 1});
  std::vector<mesh_sizes> found;
  for (std::size_t from = 1; from < spaced.size(); from += 2) {
    for (const int part : match::detail::divisors_of(spaced[from])) {
      for (std::size_t to = 0; match::detail::divisors_of(part).size() == 2 && to < spaced.size(); ++to) {
        mesh_sizes moved = spaced;
        moved[from] /= part;
        moved[to] *= part;
        std::erase(moved, 1);
        if (moved.size() <= max_chosen_axes) found.push_back(std::move(moved));
      }
    }
  }
  return found;
}

}  // namespace mesh_walk_impl

std::vector<mesh_sizes> shapes_of(int devices, std::size_t most_axes) {
  std::vector<mesh_sizes> found{{devices}};
  for (const int last : match::detail::divisors_of(devices)) {
    if (most_axes == 1 || last == 1 || last == devices) continue;
    for (mesh_sizes& others : shapes_of(devices / last, most_axes - 1))
      found.emplace_back(std::move(others)).push_back(last);
  }
  return found;
}

std::vector<draft> walk_meshes(std::vector<mesh_sizes> starts, bool may_move, const site_graph& program,
                               const cost::machine& cluster, memory_model memory, const search_options& options) {
  std::vector<draft> found;
  std::set<mesh_sizes> seen(starts.begin(), starts.end());
  for (std::vector<mesh_sizes> next = std::move(starts); !next.empty();) {
    if (options.progress) options.progress(concat("drafting plans on ", seen.size(), " meshes").view());
    std::vector<std::vector<draft>> drafted(next.size());
    options.for_each(next.size(), [&](std::size_t index) {
      if ((index == 0 && found.empty()) || !options.stops())
        drafted[index] = drafts_on(next[index], program, cluster, memory);
    });
    for (std::vector<draft>& each : drafted) std::ranges::move(each, std::back_inserter(found));
    // An axis more must gain something.
    std::ranges::stable_sort(found, {}, [&](const draft& each) {
      return std::pair(std::max(memory.peak_of(each.held), memory.limit),
                       each.seconds * (1 + (1e-3 * static_cast<double>(each.sizes.size()))));
    });
    next.clear();
    for (std::size_t rank = 0;
         may_move && !options.stops() && rank < std::min(found.size(), mesh_walk_impl::drafts_followed); ++rank) {
      for (mesh_sizes& near : mesh_walk_impl::neighbours_of(found[rank].sizes)) {
        if (seen.insert(near).second) next.push_back(std::move(near));
      }
    }
  }
  return found;
}

}  // namespace tessera::search::detail
