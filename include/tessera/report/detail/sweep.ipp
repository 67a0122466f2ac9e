#include <algorithm>
#include <tuple>

#include <tessera/hlo/verify.hpp>
#include <tessera/match/groups.hpp>
#include <tessera/report/detail/outcome.hpp>
#include <tessera/report/detail/written_annotations.hpp>
#include <tessera/report/meshes.hpp>

namespace tessera::report {
namespace detail::sweep_impl {

/// The others would only repeat the work.
inline std::vector<mesh_axis> used_axes(const hlo::module& program, const mesh& own) {
  std::vector<bool> is_used(own.axes().size());
  for (const written_annotation& each : written_annotations(source_index(program))) {
    if (each.how.names() == nullptr || each.how.names()->mesh != own) continue;
    for (const dimension_sharding& dim : each.how.names()->dims) {
      for (const axis_ref axis : dim.axes) is_used[static_cast<std::size_t>(axis.axis)] = true;
    }
  }
  std::vector<mesh_axis> axes;
  for (std::size_t index = 0; const mesh_axis& axis : own.axes()) {
    if (is_used[index++] || axis.size > 1) axes.push_back(axis);
  }
  return axes;
}

/// Requires: there is an axis.
inline result<std::vector<swept_mesh>> shapes_of(std::vector<mesh_axis> axes, int devices) {
  for (mesh_axis& axis : axes) axis.size = &axis == &axes.back() ? devices : 1;
  std::vector<std::vector<mesh_axis>> shapes{axes};
  for (std::size_t next = 0; next + 1 < axes.size(); ++next) {
    for (const std::vector<mesh_axis>& earlier : std::exchange(shapes, {})) {
      for (const int size : match::detail::divisors_of(earlier.back().size)) {
        shapes.emplace_back(earlier)[next].size = size;
        shapes.back().back().size /= size;
      }
      if (shapes.size() <= max_swept_meshes) continue;
      return unsupported(axes.size(), " axes can share ", devices, " devices in more than ", max_swept_meshes, " ways")
          .with_note("give a mesh with only the axes that are to vary");
    }
  }
  std::vector<swept_mesh> found;
  for (std::vector<mesh_axis>& each : shapes) {
    TESSERA_TRY_ASSIGN(found.emplace_back().grid, mesh::make(std::move(each)));
  }
  return found;
}

}  // namespace detail::sweep_impl

result<mesh_ranking> sweep(const hlo::module& program, const spmd_options& options, const mesh& grid,
                           const job_runner& for_each) {
  using namespace detail::sweep_impl;
  if (!options.assume_verified) TESSERA_TRY(hlo::verify(program));
  const mesh own = named_mesh(program).value_or(mesh());
  const std::vector<mesh_axis> axes =
      grid.empty() ? used_axes(program, own) : std::vector(grid.axes().begin(), grid.axes().end());
  if (own.empty() || axes.empty()) {
    return invalid_input("a sweep needs a module whose annotations name the axes of a mesh")
        .with_note("export it with Shardy's annotations");
  }
  const int devices = grid.empty() ? options.devices.value_or(own.device_count()) : grid.device_count();
  if (options.devices.value_or(devices) != devices)
    return invalid_input(grid, " does not have the program's ", *options.devices, " partitions");
  if (devices < 1) return invalid_input("there must be at least one device");
  mesh_ranking ranking{program.header.name, options.memory ? std::optional(options.memory->bytes) : std::nullopt};
  TESSERA_TRY_ASSIGN(ranking.meshes, shapes_of(axes, devices));

  std::vector<result<summary>> outcomes(ranking.meshes.size(), summary());
  for_each(outcomes.size(), [&](std::size_t index) {
    const mesh& shape = ranking.meshes[index].grid;
    const result<hlo::module> moved = on_mesh(program, shape);
    outcomes[index] = moved ? detail::outcome_of(*moved, detail::options_on(shape, options)) : moved.error();
  });
  if (std::ranges::none_of(outcomes, [](const result<summary>& each) { return each.has_value(); }))
    return std::move(outcomes.back())
        .error()
        .with_prefix("no shape of the mesh will do; on ", ranking.meshes.back().grid, ", ");
  for (auto outcome = outcomes.begin(); swept_mesh & each : ranking.meshes) {
    each.figures = *outcome ? **outcome : summary();
    each.fits = *outcome && each.figures.peak_bytes <= ranking.memory_limit.value_or(INT64_MAX);
    if (!*outcome) each.refusal = outcome->error().message();
    ++outcome;
  }
  std::ranges::stable_sort(ranking.meshes, {}, [](const swept_mesh& each) {
    return std::tuple(!each.refusal.empty(), !each.fits, each.fits ? each.figures.price() : 0, each.figures.peak_bytes);
  });
  return ranking;
}

}  // namespace tessera::report
