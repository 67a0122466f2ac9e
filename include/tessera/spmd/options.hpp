// The options of propagation and partitioning.
//
//   partition(program, {.devices = 8, .reassociate = true});
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tessera/cost/machine.hpp>
#include <tessera/match/rewrite_choice.hpp>
#include <tessera/reshard/planner.hpp>
#include <tessera/sharding/mesh.hpp>
#include <tessera/spmd/collective_builder.hpp>
#include <tessera/spmd/log.hpp>
#include <tessera/spmd/rule_registry.hpp>

namespace tessera {

/// When a product becomes a loop of partial products and collective-permutes.
struct windowed_einsum_options {
  /// The least size of the whole array that circulates: an operand, or the result.
  std::optional<std::int64_t> min_circulating_bytes;

  /// The least size of the two whole operands together. If set, it replaces the test above.
  std::optional<std::int64_t> min_operand_bytes;

  bool unroll = false;        ///< Two steps an iteration, on an even number of devices.
  bool ignore_users = false;  ///< Loop even if another user wants the operand gathered alike.
  bool one_consumer = false;  ///< No loop for a product with an operand of an earlier all-gather loop.

  /// Whether either threshold is set. Without one, no product becomes a loop.
  [[nodiscard]] bool enabled() const noexcept { return min_circulating_bytes || min_operand_bytes; }
};

/// The most that a device holds while it runs a per-device program.
struct memory_peak {
  std::int64_t bytes = 0;           ///< All that it holds then.
  std::string instruction;          ///< The name of the op that runs then.
  source_span place;                ///< Of that op.
  std::string holders;              ///< The largest arrays, in words.
  std::int64_t argument_bytes = 0;  ///< The part that no choice of the partitioner changes.
};

/// What a device may hold. report::within_memory makes one that counts as the report does.
struct memory_limit {
  std::int64_t bytes = 0;                                          ///< At its peak.
  std::function<result<memory_peak>(const hlo::module&)> measure;  ///< Finds the peak of a per-device program.
  /// If no program fits, that is an error. Without this it is a warning, and the smallest program is taken.
  bool excess_is_error = true;
  /// Whether memory that is left over may be spent on larger tiles, and on more reshards before loops.
  bool may_be_filled = true;
};

/// For `propagate` and `partition`.
struct spmd_options {
  /// The number of partitions. It defaults to named_device_count(), else to 1.
  std::optional<int> devices;

  /// It defaults to the module's `replica_count`, else to 1.
  std::optional<int> replicas;

  rule_registry rules;  ///< For custom calls. They come before the built-in handlers.

  /// What communication costs, and which collectives may be used. With `mesh_axes`, factors get whole axes too.
  reshard_options reshard;

  /// Lets floating-point sums stay unreduced through negations, further reductions, any number of additions and a
  /// loop's trips. That sends less, but parts that cancel are then rounded apart (docs/reference/floating-point.md).
  bool reassociate = false;

  /// Without padded tiles, ops are only split as far as their factors divide. An annotation may still ask for more.
  bool padded_tiles = true;

  /// Propagation also splits the parameters that have no annotation, and the open dimensions of the others. It is for a
  /// caller that can pass its arguments in any sharding.
  bool infer_parameters = false;

  /// For a caller, such as JAX, that passes arrays in and out only as even tiles along whole axes of this mesh. A
  /// parameter or a result that would lie otherwise, even by its annotation, is split only as far as that allows.
  /// Even tiles in an order of the devices that no such mesh has are left as they are. See common_mesh().
  std::optional<mesh> boundary_mesh;

  /// A reshard of an array that a loop only reads is done before the loop, while the tiles that the loop holds for
  /// that reason are at most this much larger than the arrays' own.
  std::int64_t max_hoisted_bytes = std::int64_t{256} << 20;

  /// Small all-reduces with the same groups are combined into ones of at most this size. 0 combines none.
  std::int64_t max_combined_bytes = std::int64_t{1} << 20;

  /// It is an error if the partitioner must gather more than this onto a device at once. All-gathers that the module
  /// itself has do not count.
  std::optional<std::int64_t> max_replicated_bytes;

  windowed_einsum_options windowed_einsum;  ///< Off by default.

  /// Marks a loop whose body rotates a split dimension with is_pipelined_while_loop="true". No result changes here,
  /// but a compiler that trusts the mark may skip transfers.
  bool annotate_pipelined_loops = false;

  /// Ends with the collective rewrites (hlo/optimize.hpp), which mostly help manual regions.
  bool rewrite_collectives = true;

  /// Without one, collectives are XLA's ops.
  collective_builder build_collective;

  /// Collectives get channels from here on, and above those of the module's sends and recvs.
  std::int64_t first_channel_id = 1;

  /// The threads whose computations are partitioned; none means all. An asynchronous call on any other thread stays as
  /// it is written, and every device makes it on whole arrays.
  std::vector<std::string> execution_threads;

  log_sink log;  ///< Takes warnings, and the program after each pass.

  /// Skips hlo::verify, for a module that has passed it. Any other module may then crash the partitioner.
  bool assume_verified = false;

  /// With it, choices are made by the time that they take there. Without, by the bytes that they send.
  std::optional<cost::machine> machine;
  /// With it, the partitioner trades time for memory until the program fits, and uses memory that is left over.
  std::optional<memory_limit> memory;
  /// Weighs each choice by its effect on the whole program. Without it, each op takes what is cheapest for itself.
  bool chooses_for_whole_program = true;
  /// Lets ops be restated as others that split better, such as a gather at known indices as a slice.
  bool restates_ops = true;
};

/// The module's `num_partitions`, else the device count that its shardings or meshes name.
[[nodiscard]] std::optional<int> named_device_count(const hlo::module& program);

namespace detail {

[[nodiscard]] inline match::rewrite_choice rewrites_with(const reshard_options& options) {
  return {.reduce_scatters = options.collectives.reduce_scatter,
          .permuted_slices = options.collectives.collective_permute,
          .padded_gathers = options.collectives.collective_permute,
          .price_per_collective = options.price_per_step,
          .keeps_groups_alike = true,
          .price_per_byte = options.price_per_byte,
          .axis_prices = options.axis_prices,
          .links = options.links};
}

}  // namespace detail
}  // namespace tessera
