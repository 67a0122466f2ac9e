// Why is this collective here?
//
//   TESSERA_TRY_ASSIGN(const report::explanation found, report::explain(program, {.devices = 8}));
//   for (const report::collective& each : found.collectives) std::cout << each.bytes << ' ' << each.cause << '\n';
//
// Bytes are those that a device receives in one run, by the ring model. Totals stop at INT64_MAX.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/report/advice.hpp>
#include <tessera/report/memory.hpp>
#include <tessera/report/time.hpp>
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
  double seconds = 0;                   ///< Of all its runs on the machine, if there is one.
  double exposed_seconds = 0;           ///< The part of that in which the device has nothing to compute.
  std::vector<shape> arrays;  ///< That it brings: `received` without layouts, a start's operands or a context.
};

/// All the counted collectives along one set of axes.
struct axis_total {
  std::vector<std::string> axes;  ///< As in `collective`.
  std::int64_t bytes = 0;         ///< That a device receives from them in one run of the program.
  std::int64_t runs = 0;          ///< How often they run, added up.
  double seconds = 0;             ///< As in `collective`.
  double exposed_seconds = 0;     ///< Likewise.
};

/// A product of which devices compute the same part, or padding.
struct redundant_work {
  source_op source;  ///< The product in the user's module.
  double flops = 0;  ///< On the average device, beyond its share.
  shape whole;       ///< Of its result in the user's module.
};

/// Something that the report takes for granted, so that the real program may cost more.
struct assumption {
  source_op source;     ///< The instruction of the user's module that it is about.
  std::string content;  ///< One sentence.
};

/// An op whose arithmetic is unknown. Only its memory traffic is in the time.
struct uncounted_op {
  source_op source;       ///< In the user's module.
  std::string name;       ///< Its target if it is a custom call, and else its opcode.
  std::int64_t runs = 0;  ///< In one run of the program.
};

/// What the partitioner said to its log.
struct warning {
  source_op source;     ///< The instruction that it is about.
  std::string content;  ///< One line.
};

/// The figures of one device by which programs are compared.
struct summary {
  std::optional<double> seconds;  ///< Nothing without a machine.
  std::int64_t bytes = 0;         ///< That it receives.
  double flops = 0;               ///< That it computes.
  std::int64_t peak_bytes = 0;    ///< That it holds, or 0 if that cannot be predicted.
  /// How many ops have unknown arithmetic, or are loops with unknown trips. The figures are then rough.
  std::size_t unknowns = 0;
  double serial_seconds = 0;  ///< If nothing overlaps, or 0 without a machine.

  /// The seconds, or without them the bytes and what the FLOPs are worth in bytes.
  [[nodiscard]] double price() const noexcept {
    return seconds.value_or(static_cast<double>(bytes) + (flops / cost::flops_per_byte));
  }
};

/// Collectives of one kind along the same axes, in two programs. One that combines arrays counts for each.
struct paired_collectives {
  /// What one of the programs has of them.
  struct side {
    std::int64_t runs = 0;   ///< 0 if it has none.
    std::int64_t bytes = 0;  ///< In all.
  };

  opcode code{};                  ///< As in `collective`.
  std::vector<std::string> axes;  ///< Likewise.
  shape received;                 ///< Of one of the arrays, which are all equally large.
  source_op source;               ///< That of the largest of ours, or else of theirs.
  side ours;                      ///< In the program of the report.
  side theirs;                    ///< In the other.
};

/// Another per-device program, beside that of a report.
struct comparison {
  summary theirs;                               ///< Counted as the report's own are.
  std::vector<paired_collectives> collectives;  ///< The largest difference first.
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

  double flops = 0;                       ///< Of dots, convolutions and attention, on each device.
  std::optional<double> redundant_flops;  ///< Unknown without the whole program.
  std::vector<redundant_work> redundant;  ///< The ops that those FLOPs belong to.

  std::optional<memory_use> memory;          ///< Nothing if it cannot be predicted.
  std::string why_no_memory;                 ///< As when its arrays are too large to add up.
  std::optional<std::int64_t> memory_limit;  ///< What a device may hold, by the options or the machine.

  std::optional<step_time> time;  ///< Nothing without a machine.

  std::vector<assumption> assumptions;  ///< In the order of the module.
  std::vector<uncounted_op> uncounted;  ///< Likewise.
  std::size_t guessed_loops = 0;        ///< How many have unknown trips. Each is among the assumptions.
  std::vector<warning> warnings;        ///< They went to the options' log too.

  std::vector<report::advice> advice;  ///< If it was asked for. The largest saving first.
  std::optional<comparison> against;   ///< For the caller to set, from compare().

  /// Its chief figures.
  [[nodiscard]] summary sum() const noexcept {
    return {time ? std::optional(time->seconds) : std::nullopt,
            bytes,
            flops,
            memory ? memory->peak_bytes : 0,
            uncounted.size() + guessed_loops,
            time ? time->serial_seconds() : 0};
  }
};

/// Calls `job` with each number below `count`, in any order or at once, and returns when all are done.
using job_runner = std::function<void(std::size_t count, const std::function<void(std::size_t)>& job)>;

/// The job_runner that does one after the other.
inline void in_turn(std::size_t count, const std::function<void(std::size_t)>& job) {
  for (std::size_t index = 0; index < count; ++index) job(index);
}

/// How hard to look for advice.
struct advice_options {
  /// How many changes to partition. By default it is 2 to 64, and the fewer the larger the module is.
  std::optional<int> trials;
  job_runner for_each = in_turn;  ///< If it uses threads, the options' rules are called from those.
};

/// Partitions the module, and reports on the result. A module that has a mesh is first moved onto `grid`, as by
/// on_mesh(). For any other, `grid` names the axes, which are otherwise 'axis_0', 'axis_1' and so on.
[[nodiscard]] result<explanation> explain(const hlo::module& program, const spmd_options& options = {},
                                          const mesh& grid = {}, const advice_options& advising = {.trials = 0});

/// Reports on a program that is already per-device, as it is written. Its header has the numbers of devices.
[[nodiscard]] result<explanation> explain_partitioned(const hlo::module& per_device, const mesh& grid = {},
                                                      const std::optional<cost::machine>& cluster = {});

/// Pairs the collectives of two reports whose axes have the same names.
[[nodiscard]] comparison compare(const explanation& ours, const explanation& theirs);

}  // namespace tessera::report
