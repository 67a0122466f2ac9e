#include <algorithm>
#include <limits>
#include <set>

#include <tessera/cost/built_in_machines.hpp>
#include <tessera/report/detail/source_index.hpp>
#include <tessera/report/meshes.hpp>
#include <tessera/search/detail/tie_layers.hpp>
#include <tessera/search/detail/trials.hpp>
#include <tessera/search/search.hpp>
#include <tessera/sharding/partition_spec.hpp>
#include <tessera/spmd/detail/pipeline.hpp>
#include <tessera/spmd/partition.hpp>

namespace tessera::search {
namespace detail::search_impl {

constexpr std::size_t most_untied_sites = 2048;
constexpr int most_rounds = 5;
constexpr std::size_t meshes_drafted_again = 4;

inline result<mesh_sizes> sizes_of(const mesh& grid, int devices) {
  if (grid.device_count() != devices || !grid.is_in_natural_order())
    return invalid_input("the mesh must have the ", devices, " devices in their natural order, but is ", grid);
  mesh_sizes sizes;
  for (const mesh_axis& axis : grid.axes()) {
    if (axis.size > 1) sizes.push_back(axis.size);
  }
  if (sizes.size() > max_axes)
    return unsupported("a search on a mesh with more than ", max_axes, " axes").with_note("join some of them");
  return sizes;
}

inline mesh mesh_with(const mesh_sizes& sizes) {
  std::vector<mesh_axis> axes;
  for (const int size : sizes) axes.emplace_back(concat("axis_", axes.size()).view(), size);
  return *mesh::make(std::move(axes));
}

/// Drafts, counts, and drafts again with what the count has told of memory.
inline result<void> run_rounds(trials& counter, const site_graph& program, std::vector<mesh_sizes> starts,
                               bool may_move, const cost::machine& cluster, double limit,
                               const search_options& searching) {
  memory_model memory{limit};
  for (int round = 0; round < most_rounds; ++round) {
    const std::vector<draft> drafts = walk_meshes(starts, may_move && round < 2, program, cluster, memory, searching);
    const result<trial> best = counter.try_best(drafts);
    if (!best && counter.ranking().empty()) return best.error();
    if (!best || searching.stops()) break;
    // The partitioner may have made it fit at a cost that a draft could have avoided.
    const auto peak = static_cast<double>(best->figures.peak_bytes);
    if (counter.fits(*best) && (round > 0 || peak < 0.8 * limit)) break;
    const held_bytes held = best->drafted.held;
    memory.share_alive = std::max(1.15 * memory.share_alive, 1.02 * (peak - held.arguments) / (held.temporaries + 1));
    starts.clear();
    for (const draft& each : drafts) {
      if (starts.size() < meshes_drafted_again && std::ranges::count(starts, each.sizes) == 0)
        starts.push_back(each.sizes);
    }
  }
  return {};
}

inline void add_arrays(plan& found, const annotator& writer, const annotations& written) {
  const auto planned = [&](value_id id, const sharding& tiles) {
    const result<sharding> named = to_named(tiles, found.grid);
    return planned_array{"", writer.flat.type_of(id), named ? *named : tiles};
  };
  const report::detail::source_index sources(writer.flat.source);
  for (auto where = written.parameters.begin(); const value_id id : writer.flat.parameter_leaves()) {
    const report::source_op source = sources(writer.flat.producer_of(id).source);
    found.parameters.emplace_back(planned(id, *where++)).name = source.op_name.empty() ? source.name : source.op_name;
    const auto siblings = writer.flat.results(writer.flat.producer_of(id));
    if (siblings.size() > 1)
      found.parameters.back().name += concat('{', std::ranges::find(siblings, id) - siblings.begin(), '}').view();
  }
  for (auto where = written.results.begin(); const value_id id : writer.flat.entry().outputs)
    found.results.push_back(planned(id, *where++));
}

}  // namespace detail::search_impl

result<plan> find_plan(const hlo::module& program, const spmd_options& options, const search_options& searching) {
  using namespace detail;
  using namespace detail::search_impl;
  spmd_options how = options;
  if (!how.machine) how.machine = *cost::built_in_machine("h100");
  if (!how.devices && !searching.grid.empty()) how.devices = searching.grid.device_count();
  if (how.boundary_mesh && !searching.grid.empty() && searching.grid != *how.boundary_mesh)
    return invalid_input("the mesh to search differs from boundary_mesh").with_note("give only one of them");
  if (!how.devices && !named_device_count(program))
    return invalid_input("a search needs the number of devices").with_note("give it, or a mesh");

  // The graph is wanted with its rules, but with nothing propagated.
  spmd_options reading = how;
  reading.log.dump = {};
  reading.infer_parameters = true;
  std::vector<tessera::detail::instruction_trace> traces;
  tessera::detail::pipeline passes(program, reading);
  TESSERA_TRY(passes.run(
      {.last = tessera::detail::pipeline_stage::propagated, .place_values = [](graph&) {}, .traces = &traces}));
  const graph& flat = passes.flat();
  how.devices = flat.device_count;
  how.assume_verified = true;
  TESSERA_TRY_ASSIGN(site_graph sites, sites_of(flat));
  if (sites.sites.size() > most_untied_sites) tie_layers(sites);

  mesh grid = searching.grid.empty() ? how.boundary_mesh.value_or(mesh()) : searching.grid;
  if (const std::optional<mesh> own = report::named_mesh(program);
      grid.empty() && own && sizes_of(*own, flat.device_count))
    grid = *own;
  std::vector<mesh_sizes> starts = shapes_of(flat.device_count, 2);
  if (!grid.empty()) {
    starts.resize(1);
    TESSERA_TRY_ASSIGN(starts[0], sizes_of(grid, flat.device_count));
  }

  plan found;
  found.limit = how.memory ? std::optional(how.memory->bytes) : how.machine->memory_bytes;
  const std::int64_t limit = found.limit.value_or(INT64_MAX);
  const annotator writer{program, flat, traces, sites};
  trials counter(writer, how, searching, limit);
  TESSERA_TRY(run_rounds(counter, sites, starts, grid.empty(), *how.machine, static_cast<double>(limit), searching));
  counter.try_all_boundaries(grid.empty() ? shapes_of(flat.device_count, max_chosen_axes) : starts);
  if (const trial& least = counter.ranking().front(); !counter.fits(least)) {
    return invalid_input("no plan fits in ", limit, " bytes: the least memory found",
                         searching.stops() ? " before the stop" : "", " is ", least.figures.peak_bytes, " bytes")
        .with_note("use more devices or a smaller batch, or recompute more of the activations");
  }

  const trial best = counter.pruned_best();
  found.grid = grid.empty() ? mesh_with(best.drafted.sizes) : grid;
  found.figures = best.figures;
  found.program = writer.write(best.written);
  if (how.log.dump) TESSERA_TRY(partition(found.program, how));
  found.machine = how.machine->name;
  found.inner_annotations = best.written.inner.size();
  add_arrays(found, writer, best.written);
  for (std::set<mesh_sizes> seen{best.drafted.sizes}; const trial& each : counter.ranking()) {
    if (seen.insert(each.drafted.sizes).second)
      found.runners_up.push_back({mesh_with(each.drafted.sizes), each.figures});
  }
  found.was_stopped = searching.stops();
  return found;
}

}  // namespace tessera::search
