// Why is this collective here?
//
//   TESSERA_TRY_ASSIGN(const report::explanation found, report::explain(program, {.devices = 8}));
//   for (const report::collective& each : found.collectives) std::cout << each.bytes << ' ' << each.cause << '\n';
//
// Bytes are those that a device receives in one run, by the ring model. Totals stop at INT64_MAX.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/report/memory.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::report {

/// A sharding that the user wrote, and that a collective stems from.
struct annotation {
  source_op source;  ///< The annotated instruction.
  sharding how;      ///< How its array lies once shardings have been propagated.
};

/// A change in how an array lies.
struct reshard {
  shape whole;    ///< Of the array, not of a tile.
  sharding from;  ///< How it lies before.
  sharding to;    ///< How it is needed.
};

/// One collective of the per-device program: what it costs, and why it is there.
struct collective {
  opcode code{};                  ///< Of a `-start`, that of the synchronous op.
  shape received;                 ///< The shape of its result.
  std::int64_t bytes_each = 0;    ///< Each time it runs.
  std::int64_t runs = 1;          ///< The trips of the loops around it.
  std::int64_t bytes = 0;         ///< In all.
  bool runs_are_guessed = false;  ///< Whether a loop around it has no known trip count.
  bool is_counted = true;         ///< Of a conditional's branches, only the costliest is in the totals.
  std::vector<std::string> axes;  ///< Of the mesh, along which its devices differ. Replicas are the axis "replica".
  source_op source;               ///< The instruction of the user's module that it works for.
  std::string cause;              ///< One sentence.
  std::vector<annotation> annotations;  ///< Those that the cause names.
  std::optional<reshard> change;        ///< Nothing unless it is a step of a reshard.
};

/// All the counted collectives along one set of axes.
struct axis_total {
  std::vector<std::string> axes;  ///< As in `collective`.
  std::int64_t bytes = 0;         ///< That a device receives from them in one run of the program.
  std::int64_t runs = 0;          ///< How often they run, added up.
};

/// A dot or a convolution of which devices compute the same part, or padding.
struct redundant_work {
  source_op source;  ///< The product in the user's module.
  double flops = 0;  ///< On the average device, beyond its share.
};

/// Something that the report takes for granted, so that the real program may communicate more.
struct assumption {
  source_op source;     ///< The instruction of the user's module that it is about.
  std::string content;  ///< One sentence.
};

/// How long one run takes on a machine, in seconds, if nothing overlaps.
struct step_time {
  std::string machine;     ///< Its name.
  double products = 0;     ///< Dots and convolutions, with their own memory traffic.
  double memory = 0;       ///< The memory traffic of all other ops.
  double collectives = 0;  ///< On the links that their groups cross.

  /// The three together.
  [[nodiscard]] double total() const noexcept { return products + memory + collectives; }
};

/// What a per-device program sends, computes twice and holds.
struct explanation {
  std::string module_name;  ///< From the `HloModule` line.
  int replicas = 1;         ///< How many copies of the program run side by side.
  int partitions = 1;       ///< How many devices share each copy.
  mesh grid;                ///< The mesh whose axes the report names.

  std::int64_t bytes = 0;               ///< That a device receives in one run, in all.
  std::vector<collective> collectives;  ///< Largest first, as the other lists are.
  std::vector<axis_total> totals;       ///< The same bytes by mesh axes.

  double flops = 0;                       ///< Of dots and convolutions, on each device.
  std::optional<double> redundant_flops;  ///< Unknown without the whole program.
  std::vector<redundant_work> redundant;  ///< The ops that those FLOPs belong to.

  std::optional<memory_use> memory;  ///< Nothing if it cannot be predicted.
  std::string why_no_memory;         ///< As when the program has an op that no executor knows.

  std::optional<step_time> time;  ///< Nothing without a machine.

  std::vector<assumption> assumptions;  ///< In the order of the module.
};

/// Partitions the module, and reports on the result. The axes are those of `grid`, else of the module's own mesh,
/// else 'axis_0', 'axis_1' and so on, from major to minor.
[[nodiscard]] result<explanation> explain(const hlo::module& program, const spmd_options& options = {},
                                          const mesh& grid = {});

/// Reports on a program that is already per-device, as it is written. Its header has the numbers of devices.
[[nodiscard]] result<explanation> explain_partitioned(const hlo::module& per_device, const mesh& grid = {},
                                                      const std::optional<cost::machine>& cluster = {});

}  // namespace tessera::report
