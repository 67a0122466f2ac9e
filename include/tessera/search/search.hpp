// Finds a mesh and the shardings that make a module fastest on a machine, within its memory.
//
//   TESSERA_TRY_ASSIGN(const search::plan found, search::find_plan(program, {.devices = 256, .machine = h100}));
//   partition(found.program, {.machine = h100})
//
// Plans are drafted on many meshes by estimates (detail/draft.hpp). The best few are then written into the module,
// partitioned, and counted as the report counts. Time is that without overlap, for which a compiler need do nothing.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <tessera/report/explain.hpp>

namespace tessera::search {

/// The most axes of a mesh that the search chooses.
inline constexpr std::size_t max_chosen_axes = 4;

/// What to search, and for how long.
struct search_options {
  /// It may have six axes of more than one device. Without it, the mesh is the one that the module names, or is chosen.
  mesh grid;
  std::function<bool()> should_stop;               ///< Once it is true the best plan so far is given. Jobs ask it too.
  std::function<void(std::string_view)> progress;  ///< Is told what is being done.
  report::job_runner for_each = report::in_turn;   ///< The plan does not depend on it.

  /// Whether there is a `should_stop`, and it is true.
  [[nodiscard]] bool stops() const { return should_stop && should_stop(); }
};

/// How a parameter or a result lies.
struct planned_array {
  std::string name;  ///< The frontend's, or else the instruction's. A result has none.
  shape whole;       ///< Of the array, not of a tile.
  sharding how;      ///< On the axes of the plan's mesh, unless it is the user's and does not follow them.
};

/// A plan that was counted.
struct alternative {
  mesh grid;                ///< Its axes are 'axis_0', 'axis_1' and so on, unless the user has named them.
  report::summary figures;  ///< As explain() gives them.
};

/// The best plan that fits.
struct plan : alternative {
  hlo::module program;                    ///< The module, with annotations.
  std::string machine;                    ///< Its name.
  std::optional<std::int64_t> limit;      ///< On memory, by the options or the machine.
  std::vector<planned_array> parameters;  ///< One for each array, depth first.
  std::vector<planned_array> results;     ///< Likewise.
  std::size_t inner_annotations = 0;      ///< How many other instructions it annotates.
  std::vector<alternative> runners_up;    ///< The best on each other mesh that was counted, in order.
  bool was_stopped = false;               ///< Whether the search ended early.
};

/// The machine is the options', or else the built-in h100. If no plan fits, the error has the least memory found.
[[nodiscard]] result<plan> find_plan(const hlo::module& program, const spmd_options& options,
                                     const search_options& searching = {});

}  // namespace tessera::search
