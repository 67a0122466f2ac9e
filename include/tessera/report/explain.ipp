#include <algorithm>
#include <map>
#include <tuple>

#include <tessera/exec/plan.hpp>
#include <tessera/hlo/detail/flops.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/report/detail/causes.hpp>
#include <tessera/report/detail/predict_memory.hpp>
#include <tessera/report/detail/predict_time.hpp>
#include <tessera/report/detail/traffic.hpp>
#include <tessera/report/explain.hpp>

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

/// Of each instruction, in one run.
inline std::vector<double> total_flops(const hlo::module& program, const std::function<double(instruction_id)>& once) {
  std::vector<double> flops;
  for (const frequency how_often : frequencies(program, once)) {
    flops.push_back(once(instruction_id{static_cast<std::uint32_t>(flops.size())}) *
                    static_cast<double>(how_often.counted_runs));
  }
  return flops;
}

inline std::vector<axis_total> totals_of(std::span<const collective> collectives) {
  std::map<std::vector<std::string>, axis_total> by_axes;
  for (const collective& each : collectives) {
    if (!each.is_counted) continue;
    axis_total& total = by_axes[each.axes];
    total = {each.axes, capped_sum(total.bytes, each.bytes), capped_sum(total.runs, each.runs)};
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
  reporter(const hlo::module& source, const partition_trace* trace)
      : sources_(source),
        trace_(trace),
        program_(trace != nullptr ? trace->program : source),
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
    TESSERA_TRY(add_collectives());
    add_flops();
    if (trace_ != nullptr) add_assumptions();
    result<memory_use> memory = predict_memory(program_, counts_, [&](auto id) { return sources_(source_of(id)); });
    const result<std::int64_t> on_cpu = memory ? bytes_on_cpu(program_, counts_) : memory.error();
    if (on_cpu) {
      found_.memory = *std::move(memory);
      found_.memory->cpu_executor_bytes = *on_cpu;
    } else {
      found_.why_no_memory = on_cpu.error().message();
    }
    if (cluster != nullptr) {
      TESSERA_TRY(check_valid(*cluster));
      TESSERA_TRY_ASSIGN(found_.time, predict_time(program_, counts_, *cluster));
    }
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

  result<void> add_collectives() {
    std::vector<std::int64_t> bytes;
    for (const instruction_id id : hlo::all_instructions(program_)) {
      result<std::int64_t> received = bytes_received(program_, id, counts_);
      if (!received) return std::move(received).error().or_at(program_.place_of(id));
      bytes.push_back(*received);
    }
    const auto how_often =
        frequencies(program_, [&](instruction_id id) { return static_cast<double>(bytes[index_of(id)]); });
    const auto users = first_users(sources_.program());
    const axis_namer names(found_.grid, counts_);
    std::multimap<std::int64_t, collective, std::greater<>> by_bytes;
    for (const instruction_id id : hlo::all_instructions(program_)) {
      const std::size_t index = index_of(id);
      const auto [runs, counted_runs, is_guessed] = how_often[index];
      if (bytes[index] == 0 || runs == 0) continue;
      collective each{.code = *transfer_of(program_.opcode_of(id)),
                      .received = program_.shape_of(id),
                      .bytes_each = bytes[index],
                      .runs = counted_runs > 0 ? counted_runs : runs,
                      .runs_are_guessed = is_guessed,
                      .is_counted = counted_runs > 0,
                      .source = sources_(source_of(id))};
      each.bytes = capped_product(each.bytes_each, each.runs);
      TESSERA_TRY_ASSIGN(each.axes, names.axes_of(program_.op_of(id)));
      if (trace_ != nullptr && trace_->causes.contains(id)) {
        describe_cause(each, trace_->causes.at(id), sources_, names);
      } else if (const std::optional<instruction_id> written = source_of(id)) {
        each.cause = written_cause(sources_.program(), *written, users);
      } else {
        each.cause = "It brings a result to where the program returns it.";
      }
      if (each.is_counted) found_.bytes = capped_sum(found_.bytes, each.bytes);
      const std::int64_t key = each.bytes;
      by_bytes.emplace(key, std::move(each));
    }
    for (auto& [key, each] : by_bytes) found_.collectives.push_back(std::move(each));
    found_.totals = totals_of(found_.collectives);
    return {};
  }

  void add_assumptions() {
    for (const instruction_id call : trace_->assumed_calls) {
      found_.assumptions.push_back({sources_(call),
                                    "Its custom_partitioning callbacks cannot be called here, so it is assumed to run "
                                    "on its operands as they lie, as far as its declared rule allows."});
    }
  }

  void add_flops() {
    const std::vector<double> done =
        total_flops(program_, [&](instruction_id id) { return hlo::detail::flops_of(program_, id); });
    for (const double flops : done) found_.flops += flops;
    if (trace_ == nullptr) return;

    const hlo::module& source = sources_.program();
    const std::vector<double> needed = total_flops(source, [&](instruction_id id) {
      const auto ways = trace_->manual_ways.find(id);
      return hlo::detail::flops_of(source, id) * (ways == trace_->manual_ways.end() ? 1 : ways->second);
    });
    std::vector<double> by_source(source.instruction_count());
    for (const instruction_id id : hlo::all_instructions(program_)) {
      if (const std::optional<instruction_id> from = source_of(id)) by_source[index_of(*from)] += done[index_of(id)];
    }
    found_.redundant_flops = 0;
    for (std::uint32_t index = 0; index < by_source.size(); ++index) {
      const double excess = by_source[index] - (needed[index] / counts_.partitions);
      if (needed[index] == 0 || excess < 1) continue;
      found_.redundant.push_back({sources_(instruction_id{index}), excess});
      *found_.redundant_flops += excess;
    }
    std::ranges::sort(found_.redundant, {},
                      [](const redundant_work& each) { return std::pair(-each.flops, each.source.place.offset); });
  }

  source_index sources_;
  const partition_trace* trace_;
  const hlo::module& program_;
  device_counts counts_;
  explanation found_;
};

}  // namespace detail::explain_impl

result<explanation> explain(const hlo::module& program, const spmd_options& options, const mesh& grid) {
  // A program that does not fit is the one that most needs a report.
  spmd_options lenient = options;
  if (lenient.memory) lenient.memory->excess_is_error = false;
  TESSERA_TRY_ASSIGN(const auto trace, tessera::detail::trace_partition(program, lenient));
  return detail::explain_impl::reporter(program, &trace).run(grid, options.machine ? &*options.machine : nullptr);
}

result<explanation> explain_partitioned(const hlo::module& per_device, const mesh& grid,
                                        const std::optional<cost::machine>& cluster) {
  TESSERA_TRY(hlo::verify(per_device));
  return detail::explain_impl::reporter(per_device, nullptr).run(grid, cluster ? &*cluster : nullptr);
}

}  // namespace tessera::report
