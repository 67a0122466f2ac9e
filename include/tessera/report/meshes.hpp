// What if the module ran on another mesh?
//
//   on_mesh(program, data=4,fsdp=64,tensor=4)      the same annotations, on axes of these sizes
//   sweep(program, options, grid)                  the same for every shape that the grid's axes can have
//
// The whole arrays keep their shapes, so a batch is shared among more devices, and does not grow with them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tessera/report/explain.hpp>

namespace tessera::report {

/// The mesh whose axes the module's annotations name, if they name any.
[[nodiscard]] std::optional<mesh> named_mesh(const hlo::module& program);

/// The module with its annotations on `grid`, and with the same handles. An axis that `grid` lacks splits nothing.
/// It is an error if `grid` has an axis that the module lacks, or a dimension no longer divides. A manual region is
/// `unsupported`, for its shapes and groups are those of its own mesh.
/// Requires: the module passes hlo::verify.
[[nodiscard]] result<hlo::module> on_mesh(const hlo::module& program, const mesh& grid);

/// One shape of a sweep.
struct swept_mesh {
  mesh grid;            ///< It has the axes of the sweep, in their order.
  summary figures;      ///< As explain() gives them for that mesh.
  bool fits = true;     ///< In the limit on memory, if there is one.
  std::string refusal;  ///< Why the module cannot be partitioned for it, or empty.
};

/// Every shape of a mesh.
struct mesh_ranking {
  std::string module_name;                   ///< From the `HloModule` line.
  std::optional<std::int64_t> memory_limit;  ///< As in `explanation`.
  /// Those that fit come first, by their summary's price. Those that do not follow, by their peak, and then the
  /// refused.
  std::vector<swept_mesh> meshes;
};

/// More shapes than this are `unsupported`.
inline constexpr std::size_t max_swept_meshes = 4096;

/// Partitions the module for each way of sharing the devices of `grid` among its axes. Without `grid`, those are the
/// options' devices, and the axes that the module's annotations use.
[[nodiscard]] result<mesh_ranking> sweep(const hlo::module& program, const spmd_options& options, const mesh& grid = {},
                                         const job_runner& for_each = in_turn);

namespace detail {

/// The options for the module that on_mesh() gives.
[[nodiscard]] spmd_options options_on(const mesh& grid, spmd_options options);

}  // namespace detail
}  // namespace tessera::report
