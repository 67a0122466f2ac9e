#include <algorithm>
#include <map>
#include <tuple>

#include <tessera/exec/plan.hpp>
#include <tessera/hlo/detail/trip_count.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/report/detail/advise.hpp>
#include <tessera/report/detail/arithmetic.hpp>
#include <tessera/report/detail/causes.hpp>
#include <tessera/report/detail/outcome.hpp>
#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/report/detail/predict_time.hpp>
#include <tessera/report/detail/traffic.hpp>
#include <tessera/report/explain.hpp>
#include <tessera/report/meshes.hpp>

namespace tessera::report {
namespace detail::explain_impl {

using hlo::instruction_id;
using tessera::detail::partition_trace;

inline user_table first_users(const hlo::module& program) {
  user_table users(program.instruction_count());
  for (auto index = static_cast<std::uint32_t>(program.instruction_count()); index-- > 0;) {
    for (const instruction_id operand : program.operands(instruction_id{index}))
      users[index_of(operand)] = instruction_id{index};
  }
  return users;
}

inline std::vector<axis_total> totals_of(std::span<const collective> collectives) {
  std::map<std::vector<std::string>, axis_total> by_axes;
  for (const collective& each : collectives) {
    if (!each.is_counted) continue;
    axis_total& total = by_axes[each.axes];
    total = {each.axes, capped_sum(total.bytes, each.bytes), capped_sum(total.runs, each.runs),
             total.seconds + each.seconds, total.exposed_seconds + each.exposed_seconds};
  }
  std::vector<axis_total> totals;
  totals.reserve(by_axes.size());
  for (auto& [axes, total] : by_axes) totals.push_back(std::move(total));
  std::ranges::sort(totals, [](const axis_total& a, const axis_total& b) {
    return std::tie(b.bytes, a.axes) < std::tie(a.bytes, b.axes);
  });
  return totals;
}

class reporter {
 public:
  /// Without a trace, the source is its own per-device program.
  reporter(const source_index& sources, const partition_trace* trace)
      : sources_(sources),
        trace_(trace),
        program_(trace != nullptr ? trace->program : sources.program()),
        counts_(program_.header.counts()) {}

  result<explanation> run(const mesh& given, const cost::machine* cluster) && {
    if (std::int64_t{counts_.replicas} * counts_.partitions > exec::max_planned_devices) {
      return unsupported("a report is for at most ", exec::max_planned_devices, " devices");
    }
    found_ = {.module_name = program_.header.name,
              .replicas = counts_.replicas,
              .partitions = counts_.partitions,
              .grid = given};
    if (given.empty()) {
      TESSERA_TRY_ASSIGN(found_.grid, mesh_of(sources_.program(), program_, counts_));
    }
    TESSERA_TRY(check_mesh());
    TESSERA_TRY_ASSIGN(const traffic sent, traffic_of(program_, counts_));
    if (trace_ != nullptr) add_assumptions();
    TESSERA_TRY(add_forecasts(cluster));
    TESSERA_TRY(add_collectives(sent));
    add_flops();
    add_uncounted(sent);
    return std::move(found_);
  }

 private:
  [[nodiscard]] result<void> check_mesh() const {
    const mesh& grid = found_.grid;
    bool fits = grid.empty() || grid.device_count() == counts_.partitions;
    const bool is_listed = !grid.empty() && !iota_digits(grid.devices());
    for (int position = 0; fits && is_listed && position < grid.device_count(); ++position) {
      fits = device_at(grid.devices(), position) < counts_.partitions;
    }
    if (fits) return {};
    return invalid_input(grid, " does not have the program's ", counts_.partitions, " partitions");
  }

  [[nodiscard]] std::optional<instruction_id> source_of(std::optional<instruction_id> id) const {
    return id && trace_ != nullptr ? program_.origin_of(*id).instruction : id;
  }

  result<void> add_forecasts(const cost::machine* cluster) {
    const source_finder finder = [&](std::optional<instruction_id> id) { return sources_(source_of(id)); };
    TESSERA_TRY_ASSIGN(const kernel_program kernels, kernels_of(program_));
    if (result<memory_use> memory = predict_memory(kernels, finder, true)) {
      found_.memory = *std::move(memory);
      found_.memory->cpu_executor_bytes = bytes_on_cpu(program_, counts_);
    } else {
      found_.why_no_memory = memory.error().message();
    }
    if (cluster == nullptr) return {};
    TESSERA_TRY(check_valid(*cluster));
    TESSERA_TRY_ASSIGN(forecast foreseen, predict_time(kernels, counts_, *cluster, finder));
    found_.time = std::move(foreseen.time);
    found_.memory_limit = cluster->memory_bytes;
    transfer_times_ = std::move(foreseen.transfers);
    for (const std::string& each : foreseen.assumptions) found_.assumptions.push_back({{}, each});
    return {};
  }

  result<void> add_collectives(const traffic& sent) {
    const std::vector<std::int64_t>& bytes = sent.bytes_each;
    found_.bytes = sent.bytes;
    const auto users = first_users(sources_.program());
    const axis_namer names(found_.grid, counts_);
    std::multimap<std::int64_t, collective, std::greater<>> by_bytes;
    for (const instruction_id id : hlo::all_instructions(program_)) {
      const std::size_t index = index_of(id);
      const auto [runs, counted_runs, is_guessed] = sent.how_often[index];
      if (bytes[index] == 0 || runs == 0) continue;
      collective each{.code = *transfer_of(program_.opcode_of(id)),
                      .received = program_.shape_of(id),
                      .bytes_each = bytes[index],
                      .runs = counted_runs > 0 ? counted_runs : runs,
                      .runs_are_guessed = is_guessed,
                      .is_counted = counted_runs > 0,
                      .source = sources_(source_of(id)),
                      .arrays = arrays_received(program_, id)};
      each.bytes = capped_product(each.bytes_each, each.runs);
      TESSERA_TRY_ASSIGN(each.axes, names.axes_of(program_.op_of(id)));
      if (trace_ != nullptr && trace_->causes.contains(id)) {
        describe_cause(each, trace_->causes.at(id), sources_, names);
      } else if (const std::optional<instruction_id> written = source_of(id)) {
        each.cause = written_cause(sources_.program(), *written, users);
      } else {
        each.cause = "It brings a result to where the program returns it.";
      }
      if (found_.time) {
        each.seconds = transfer_times_[id].seconds;
        each.exposed_seconds = transfer_times_[id].exposed;
      }
      const std::int64_t key = each.bytes;
      by_bytes.emplace(key, std::move(each));
    }
    for (auto& [key, each] : by_bytes) found_.collectives.push_back(std::move(each));
    found_.totals = totals_of(found_.collectives);
    return {};
  }

  void add_assumptions() {
    for (const instruction_id call : trace_->assumed_calls) {
      std::string content =
          "Its custom_partitioning callbacks cannot be called here, so it is assumed to run on its operands as they "
          "lie, as far as its declared rule allows.";
      if (arithmetic_of(sources_.program(), call))
        content +=
            " By its operands it is cuDNN attention. Its mask cannot be read; a causal one would halve its FLOPs.";
      found_.assumptions.push_back({sources_(call), std::move(content)});
    }
  }

  void add_uncounted(const traffic& sent) {
    found_.guessed_loops = sent.guessed_loops.size();
    for (const instruction_id id : sent.guessed_loops) {
      const text words =
          concat("Its trips are known only at run time, and are taken to be ", hlo::detail::guessed_trips, '.');
      found_.assumptions.push_back({sources_(source_of(id)), std::string(words.view())});
    }
    for (const instruction_id id : sent.uncounted) {
      const std::int64_t runs = sent.how_often[index_of(id)].runs;
      const auto* const call = program_.op_of(id).get_if<custom_call_op>();
      found_.uncounted.push_back({sources_(source_of(id)),
                                  call != nullptr ? call->custom_call_target : std::string(program_.op_of(id).name()),
                                  runs});
    }
  }

  void add_flops() {
    const std::vector<double> done = flops_in_one_run(program_);
    for (const double flops : done) found_.flops += flops;
    if (trace_ == nullptr) return;

    const hlo::module& source = sources_.program();
    const std::vector<double> needed = flops_in_one_run(source, [&](instruction_id id) {
      const auto ways = trace_->manual_ways.find(id);
      return ways == trace_->manual_ways.end() ? 1 : ways->second;
    });
    std::vector<double> by_source(source.instruction_count());
    for (const instruction_id id : hlo::all_instructions(program_)) {
      if (const std::optional<instruction_id> from = source_of(id)) by_source[index_of(*from)] += done[index_of(id)];
    }
    found_.redundant_flops = 0;
    for (std::uint32_t index = 0; index < by_source.size(); ++index) {
      const double excess = by_source[index] - (needed[index] / counts_.partitions);
      if (needed[index] == 0 || excess < std::max(1.0, 1e-9 * by_source[index])) continue;
      found_.redundant.push_back({sources_(instruction_id{index}), excess, source.shape_of(instruction_id{index})});
      *found_.redundant_flops += excess;
    }
    std::ranges::sort(found_.redundant, {},
                      [](const redundant_work& each) { return std::pair(-each.flops, each.source.place.offset); });
  }

  const source_index& sources_;
  const partition_trace* trace_;
  const hlo::module& program_;
  device_counts counts_;
  explanation found_;
  id_vector<instruction_id, transfer_time> transfer_times_;
};

inline result<explanation> explain_as_given(const hlo::module& program, const spmd_options& options, const mesh& grid,
                                            const advice_options& advising) {
  std::vector<warning> warnings;
  std::vector<source_span> places;
  spmd_options listening = tolerating_excess(options);
  listening.log.write = [&](const log_entry& entry) {
    if (options.log.write) options.log.write(entry);
    if (entry.level != log_level::warning) return;
    warnings.push_back({.content = std::string(entry.message)});
    places.push_back(entry.place);
  };
  if (!options.log.write) listening.log.most_detailed = log_level::warning;
  TESSERA_TRY_ASSIGN(const partition_trace trace, tessera::detail::trace_partition(program, listening));

  const source_index sources(program);
  TESSERA_TRY_ASSIGN(explanation found,
                     reporter(sources, &trace).run(grid, options.machine ? &*options.machine : nullptr));
  if (options.memory) found.memory_limit = options.memory->bytes;
  if (!places.empty()) {
    for (auto each = warnings.begin(); source_op & source : sources_at(program, places))
      each++->source = std::move(source);
  }
  found.warnings = std::move(warnings);
  if (advising.trials != 0) found.advice = advise(sources, options, found, advising);
  return found;
}

}  // namespace detail::explain_impl

result<explanation> explain(const hlo::module& program, const spmd_options& options, const mesh& grid,
                            const advice_options& advising) {
  if (grid.empty() || !named_mesh(program))
    return detail::explain_impl::explain_as_given(program, options, grid, advising);
  if (options.devices.value_or(grid.device_count()) != grid.device_count())
    return invalid_input(grid, " does not have the program's ", *options.devices, " partitions");
  if (!options.assume_verified) TESSERA_TRY(hlo::verify(program));
  TESSERA_TRY_ASSIGN(const hlo::module moved, on_mesh(program, grid));
  return detail::explain_impl::explain_as_given(moved, detail::options_on(grid, options), *named_mesh(moved), advising);
}

result<explanation> explain_partitioned(const hlo::module& per_device, const mesh& grid,
                                        const std::optional<cost::machine>& cluster) {
  TESSERA_TRY(hlo::verify(per_device));
  const detail::source_index sources(per_device);
  return detail::explain_impl::reporter(sources, nullptr).run(grid, cluster ? &*cluster : nullptr);
}

}  // namespace tessera::report
