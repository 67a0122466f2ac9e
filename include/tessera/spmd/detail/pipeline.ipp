#include <algorithm>
#include <chrono>
#include <utility>

#include <tessera/hlo/detail/expand/expand.hpp>
#include <tessera/hlo/optimize.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/spmd/detail/choose/choose_program.hpp>
#include <tessera/spmd/detail/emit/emit.hpp>
#include <tessera/spmd/detail/emit/regatherer.hpp>
#include <tessera/spmd/detail/finish/gather_limit.hpp>
#include <tessera/spmd/detail/finish/shorten_lives.hpp>
#include <tessera/spmd/detail/flatten/annotation_reader.hpp>
#include <tessera/spmd/detail/graph/print.hpp>
#include <tessera/spmd/detail/graph/verify.hpp>
#include <tessera/spmd/detail/pipeline.hpp>
#include <tessera/spmd/detail/propagate/align_groups.hpp>
#include <tessera/spmd/detail/propagate/fit_boundary.hpp>
#include <tessera/spmd/detail/propagate/propagate_placements.hpp>
#include <tessera/spmd/detail/propagate/unreduced.hpp>
#include <tessera/spmd/detail/restate/known_indices.hpp>
#include <tessera/spmd/detail/restate/loop_slices.hpp>
#include <tessera/spmd/detail/restate/reorder_dims.hpp>

namespace tessera::detail {
namespace pipeline_impl {

#ifdef NDEBUG
constexpr bool always_verifies = false;
#else
constexpr bool always_verifies = true;
#endif

/// Checks the options, and gives the counts that they and the module come to.
inline result<device_counts> checked_counts(const hlo::module& program, const spmd_options& options) {
  const int devices = options.devices ? *options.devices : named_device_count(program).value_or(1);
  const int replicas = options.replicas ? *options.replicas : program.header.replica_count.value_or(1);
  if (devices < 1 || replicas < 1) return invalid_input("there must be at least one device and one replica");
  if (!checked_multiply(devices, replicas))
    return unsupported(replicas, " replicas of ", devices, " devices, which is 2^31 or more");
  if (!options.execution_threads.empty() && std::ranges::count(options.execution_threads, "main") == 0) {
    return invalid_input("execution_threads must include \"main\", on which the entry runs");
  }
  if (options.first_channel_id < 1 || options.first_channel_id > std::int64_t{1} << 61) {
    return invalid_input("first_channel_id must be from 1 to 2^61, not ", options.first_channel_id);
  }
  if (const std::optional<mesh>& grid = options.boundary_mesh;
      grid && (grid->device_count() != devices || !grid->is_in_natural_order())) {
    return invalid_input("boundary_mesh must have the ", devices, " devices in their natural order, but is ", *grid);
  }
  if (options.machine) TESSERA_TRY(check_valid(*options.machine));
  return device_counts{.replicas = replicas, .partitions = devices};
}

}  // namespace pipeline_impl

result<void> pipeline::run(const pipeline_options& how) {
  thrift taken;
  const bool fits_memory = given_.memory && how.last >= pipeline_stage::emitted && how.place_values == nullptr;
  if (fits_memory) {
    const auto partitioned = [&](const thrift& saving) -> result<const hlo::module*> {
      TESSERA_TRY(run_passes({.observer = how.observer}, taken = saving));
      return &output;
    };
    TESSERA_TRY(fit_memory(given_, partitioned));
  }
  if (!fits_memory || how.last < pipeline_stage::finished) TESSERA_TRY(run_passes(how, taken));
  if (how.last < pipeline_stage::finished || !given_.build_collective) return {};
  TESSERA_TRY(build_collectives(output, given_.build_collective));
  return after("build-collectives", output);
}

void pipeline::start(const pipeline_options& how, const thrift& saving) {
  const bool is_repeat = flat_.has_value();
  emitter_.reset();
  flat_.reset();
  if (given_.machine || given_.memory) adjusted_ = saving.applied_to(given_);
  if (!is_repeat) return;
  // Its warnings would be the same, and its dumps replace the earlier ones.
  adjusted_->log.write = {};
  adjusted_->assume_verified = true;
  dump_count_ = 0;
  output = {};
  if (how.observer != nullptr) how.observer->restarted();
}

result<void> pipeline::run_passes(const pipeline_options& how, const thrift& saving) {
  const auto start_time = std::chrono::steady_clock::now();
  start(how, saving);

  // On the module: hlo/.
  if (!options().assume_verified) TESSERA_TRY(hlo::verify(source_));
  TESSERA_TRY_ASSIGN(const device_counts counts, pipeline_impl::checked_counts(source_, options()));
  if (given_.machine) adjusted_->reshard.links = given_.machine->links.for_job(counts.total());
  TESSERA_TRY(after("input", source_));
  TESSERA_TRY_ASSIGN(std::optional<hlo::module> expanded, hlo::detail::expand(source_));
  TESSERA_TRY(after("expand", expanded ? *expanded : source_));

  // To the graph: flatten/.
  TESSERA_TRY_ASSIGN(graph flattened, flatten(source_, std::move(expanded), counts, options(), how.traces));
  graph& flat = flat_.emplace(std::move(flattened));
  TESSERA_TRY(after("flatten", flat));
  if (how.last == pipeline_stage::flattened) return {};
  TESSERA_TRY(attach_rules(flat, options()));
  TESSERA_TRY(after("attach-rules", flat));

  // On the graph: propagate/ and restate/.
  if (how.place_values != nullptr) {
    how.place_values(flat);
  } else {
    propagate_placements(flat);
    TESSERA_TRY(after("propagate", flat));
    if (options().restates_ops && how.last != pipeline_stage::propagated) {
      TESSERA_TRY(restate("known-indices", restate_known_indices));
      TESSERA_TRY(restate("loop-slices", split_loop_slices));
      TESSERA_TRY(restate("reorder-dims", reorder_dims));
    }
    align_groups(flat, options().log);
    TESSERA_TRY(after("align-groups", flat));
    keep_unreduced(flat);
    TESSERA_TRY(after("keep-unreduced", flat));
    if (options().boundary_mesh) {
      fit_parameters(*options().boundary_mesh, flat);
      TESSERA_TRY(after("fit-parameters", flat));
    }
    if (options().log.takes(log_level::warning)) report_annotations(flat, options().log);
  }
  propagate_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
  if (how.last == pipeline_stage::propagated) return {};

  // To the per-device program: choose/, and emit/, which calls ops/ for each node, and that halo/.
  partitioner& emitter = emitter_.emplace(flat, options(), output);
  if (options().chooses_for_whole_program && how.place_values == nullptr && counts.partitions > 1)
    choose_program(emitter.choices, emitter.versions, saving.choices);
  gather_limit gathers(flat, output, options().max_replicated_bytes.value_or(0));
  std::optional<regatherer> regathers;
  if (saving.gathers_again) emitter.observers.push_back(&regathers.emplace(emitter));
  if (how.observer != nullptr) emitter.observers.push_back(how.observer);
  if (options().max_replicated_bytes) emitter.observers.push_back(&gathers);
  TESSERA_TRY(emit_program(emitter));
  TESSERA_TRY(after("emit", output));
  if (how.last == pipeline_stage::emitted) return {};

  // On the per-device program: finish/.
  if (options().rewrite_collectives) {
    TESSERA_TRY(hlo::optimize_collectives(output, {.rewrites = rewrites_with(options().reshard)}));
    TESSERA_TRY(after("rewrite-collectives", output));
  }
  combined = combine_all_reduces(output, options().max_combined_bytes);
  TESSERA_TRY(after("combine-all-reduces", output));
  TESSERA_TRY(gathers.check(combined));
  if (!given_.memory) return {};
  shorten_lives(output, saving.shortens_lives ? 0 : compilers_patience);
  return after("shorten-lives", output);
}

result<void> pipeline::restate(std::string_view pass, void (*find_edits)(graph_editor&)) {
  graph_editor edits(*flat_);
  find_edits(edits);
  if (edits.empty()) return {};
  const node_id first_new = flat_->nodes.next_id();
  graph edited = std::move(edits).apply();
  graph& flat = flat_.emplace(std::move(edited));
  TESSERA_TRY(attach_rules(flat, options(), first_new));
  propagate_further(flat);
  return after(pass, flat);
}

result<void> pipeline::after(std::string_view pass, const hlo::module& program) {
  if (!options().log.dump) return {};
  return options().log.dump({dump_count_++, pass, dump_format::hlo, hlo::print(program)});
}

result<void> pipeline::after(std::string_view pass, const graph& program) {
  if (options().log.dump) TESSERA_TRY(options().log.dump({dump_count_++, pass, dump_format::graph, print(program)}));
  if (!options().log.dump && !pipeline_impl::always_verifies) return {};
  result<void> valid = verify(program);
  if (valid) return {};
  return std::move(valid).error().with_prefix("a fault in tessera's pass ", pass, ": ");
}

}  // namespace tessera::detail
