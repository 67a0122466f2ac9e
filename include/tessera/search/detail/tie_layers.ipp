#include <bit>
#include <map>
#include <unordered_map>

#include <tessera/search/detail/tie_layers.hpp>

namespace tessera::search::detail {
namespace tie_layers_impl {

using tessera::detail::hash_mix;

/// How far surroundings reach. Each link more keeps more layers at the two ends of a model apart from the others.
constexpr int radius = 8;

inline std::uint64_t colour_of(const site& each) {
  std::uint64_t colour = hash_mix(each.fixed ? 1 + static_cast<std::uint64_t>(each.given) : 0, each.ports.size());
  const auto add = [&](auto number) {
    colour = hash_mix(colour, std::bit_cast<std::uint64_t>(static_cast<double>(number)));
  };
  add(each.work.flops);
  for (const auto [size, must_divide, sends] : each.factors)
    add((size * 8) + (must_divide ? 4 : 0) + static_cast<int>(sends));
  for (const port& array : each.ports) {
    add(array.bytes);
    add(array.streamed);
    for (const int role : array.roles) add(role);
  }
  return colour;
}

inline std::vector<std::uint64_t> refined_colours(const site_graph& program) {
  std::vector<std::uint64_t> colours;
  colours.reserve(program.sites.size());
  for (const site& each : program.sites) colours.push_back(colour_of(each));
  for (int round = 0; round < radius; ++round) {
    std::vector<std::uint64_t> around(colours.size());
    for (const auto& [from, to, runs] : program.links) {
      const std::uint64_t ports = hash_mix(hash_mix(1, from.port), to.port);
      around[from.site] += hash_mix(ports, colours[to.site]);
      around[to.site] += hash_mix(~ports, colours[from.site]);
    }
    for (std::size_t index = 0; index < colours.size(); ++index)
      colours[index] = hash_mix(colours[index], around[index]);
  }
  return colours;
}

}  // namespace tie_layers_impl

void tie_layers(site_graph& program) {
  std::vector<site> tied;
  std::vector<std::size_t> renumbered;
  std::unordered_map<std::uint64_t, std::size_t> by_colour;
  for (const std::uint64_t colour : tie_layers_impl::refined_colours(program)) {
    site& own = program.sites[renumbered.size()];
    const auto [known, is_new] = by_colour.emplace(colour, tied.size());
    renumbered.push_back(known->second);
    if (is_new) {
      tied.push_back(std::move(own));
      continue;
    }
    site& all = tied[known->second];
    all.runs += own.runs;
    for (auto added = own.ports.begin(); port & sum : all.ports) {
      sum.argument += added->argument;
      sum.temporary += (added++)->temporary;
    }
  }
  program.sites = std::move(tied);

  const auto renumber = [&](port_ref& which) { which.site = renumbered[which.site]; };
  std::map<std::array<std::size_t, 4>, double> runs_by_ends;
  for (const auto& [from, to, runs] : program.links)
    runs_by_ends[{renumbered[from.site], from.port, renumbered[to.site], to.port}] += runs;
  program.links.clear();
  for (const auto& [ends, runs] : runs_by_ends) program.links.push_back({{ends[0], ends[1]}, {ends[2], ends[3]}, runs});
  std::ranges::for_each(program.parameters, renumber);
  std::ranges::for_each(program.results, renumber);
  for (std::optional<value_ports>& each : program.values) {
    if (each) renumber(each->made);
    if (each && each->used) renumber(*each->used);
  }
}

}  // namespace tessera::search::detail
