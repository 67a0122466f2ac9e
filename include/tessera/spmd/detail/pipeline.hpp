// The passes from an annotated module to the per-device program. `pipeline::run` is the one place that lists them.
//
//   module --verify, expand--> module --flatten, attach-rules--> graph --propagate, restate, align-groups,
//   keep-unreduced--> graph --choose, emit--> per-device module --rewrite-collectives, combine-all-reduces,
//   shorten-lives, build-collectives--> result
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <tessera/spmd/detail/emit/partitioner.hpp>
#include <tessera/spmd/detail/finish/combine_all_reduces.hpp>
#include <tessera/spmd/detail/fit_memory.hpp>
#include <tessera/spmd/detail/flatten/flatten.hpp>

namespace tessera::detail {

class graph_editor;

enum class pipeline_stage : std::uint8_t { flattened, propagated, emitted, finished };

struct pipeline_options {
  pipeline_stage last = pipeline_stage::finished;

  /// Takes the place of propagation.
  void (*place_values)(graph&) = nullptr;

  std::vector<instruction_trace>* traces = nullptr;
  lowering_observer* observer = nullptr;
};

/// One run of the passes, and what they leave.
class pipeline {
 public:
  /// Both must outlive it.
  pipeline(const hlo::module& source, const spmd_options& options) : source_(source), given_(options) {}
  pipeline(const pipeline&) = delete;
  pipeline& operator=(const pipeline&) = delete;
  ~pipeline() = default;

  /// Requires: it has not run yet.
  result<void> run(const pipeline_options& how = {});

  [[nodiscard]] const graph& flat() const noexcept { return *flat_; }

  /// Their instructions are those of `output` only until that is finished, which renumbers them.
  [[nodiscard]] const version_table& versions() const noexcept { return emitter_->versions; }

  [[nodiscard]] std::span<const node* const> assumed_calls() const noexcept { return emitter_->assumed_calls; }

  hlo::module output;
  combined_channels combined;
  double propagate_seconds = 0;

 private:
  /// Forgets what an earlier run_passes left.
  void start(const pipeline_options& how, const thrift& saving);

  /// The passes themselves. Under a memory limit they may run several times.
  result<void> run_passes(const pipeline_options& how, const thrift& saving);

  /// Runs a pass of ../restate/, and propagates through what it wrote.
  result<void> restate(std::string_view pass, void (*find_edits)(graph_editor&));

  [[nodiscard]] const spmd_options& options() const noexcept { return adjusted_ ? *adjusted_ : given_; }

  /// To be called after each pass, with the form that it leaves.
  result<void> after(std::string_view pass, const hlo::module& program);
  result<void> after(std::string_view pass, const graph& program);

  const hlo::module& source_;
  const spmd_options& given_;
  std::optional<spmd_options> adjusted_;
  std::optional<graph> flat_;
  std::optional<partitioner> emitter_;
  int dump_count_ = 0;
};

}  // namespace tessera::detail
