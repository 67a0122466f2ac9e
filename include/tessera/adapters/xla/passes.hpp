// tessera's partitioner and collective rewrites as passes of XLA.
//
//   pipeline.AddPass<xla_adapter::partition_pass>();  // In place of ShardingPropagation and SpmdPartitioner.
//   pipeline.AddPass<xla_adapter::rewrite_pass>();    // In place of ReduceScatterCreator and its kin.
//
// Both take the numbers of partitions and replicas from the module's config.
#pragma once

#include <utility>

#include <xla/hlo/pass/hlo_pass_interface.h>

#include <tessera/match/rewrite_choice.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::xla_adapter {

/// InvalidArgument or Unimplemented, with the error's message and note.
[[nodiscard]] absl::Status to_status(const error& failure);

/// Replaces an annotated module by the program that each device runs. It needs no passes before it. After an error
/// the module is as it was.
class partition_pass : public xla::HloModulePass {
 public:
  /// `options.devices` and `options.replicas`, if set, replace the config's counts.
  explicit partition_pass(spmd_options options = {}) : options_(std::move(options)) {}

  [[nodiscard]] absl::string_view name() const override { return "tessera-partition"; }

  using HloPassInterface::Run;
  absl::StatusOr<bool> Run(xla::HloModule* module,
                           const absl::flat_hash_set<absl::string_view>& execution_threads) override;

 private:
  spmd_options options_;
};

/// match::rewrite_collectives on each computation of a per-device program, in place.
class rewrite_pass : public xla::HloModulePass {
 public:
  explicit rewrite_pass(match::rewrite_choice rewrites = {}) : rewrites_(std::move(rewrites)) {}

  [[nodiscard]] absl::string_view name() const override { return "tessera-rewrite-collectives"; }

  using HloPassInterface::Run;
  absl::StatusOr<bool> Run(xla::HloModule* module,
                           const absl::flat_hash_set<absl::string_view>& execution_threads) override;

  /// By all runs so far.
  [[nodiscard]] const match::rewrite_counts& rewritten() const noexcept { return rewritten_; }

 private:
  match::rewrite_choice rewrites_;
  match::rewrite_counts rewritten_;
};

}  // namespace tessera::xla_adapter
