// tessera run: partitions a module and runs it.

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/core.h>

#include <tessera/driver/check.hpp>
#include <tessera/runtime/npy.hpp>
#include <tessera/runtime/random.hpp>

#include "dispatch/command.hpp"
#include "front_end.hpp"
#include "io/progress.hpp"
#include "run/device_run.hpp"
#include "run/executors.hpp"
#include "run/results.hpp"
#include "run/run_check.hpp"
#include "run/time_runs.hpp"

namespace tessera::cli {
namespace {

constexpr std::string_view run_examples = R"(  tessera run step.hlo --devices 8 --check
  tessera run step.hlo --check --program xla_dump.hlo
  tessera run step.hlo --inputs arguments/ --outputs results/
  tessera run step.hlo --repeat 20 --stats times.json
  tessera run step.spmd.hlo --partitioned
  tessera run step.hlo --executor cuda --tf32 --profile
  mpirun -n 4 tessera run step.hlo --executor mpi --inputs arguments/ --outputs results/)";

/// Only the leader reads it, since only that has standard input.
result<source_file> read_together(const std::string& path, process_group& processes) {
  source_file source;
  if (processes.leads()) {
    TESSERA_TRY_ASSIGN(source, read_file(path));
  }
  TESSERA_TRY_ASSIGN(source.contents, processes.first_of(std::move(source.contents)));
  return source;
}

void warn_of_extra_input(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return;
  print_message(
      concat("tessera: warning: the module has no parameter for ", path,
             "\n  note: jax.jit drops unused arguments, which shifts the others, unless it has keep_unused=True"));
}

class run_command final : public command {
 public:
  description describe() override {
    std::vector<option> options;
    input_.describe_to(options);
    options.insert(
        options.end(),
        {{"--inputs", "DIR", "Read whole arguments from DIR/0.npy, 1.npy, ... (default: random ones)", &inputs_},
         {"--outputs", "DIR", "Write whole results to DIR/0.npy, 1.npy, ...", &outputs_},
         {"--check", "", "Also run the module unpartitioned, and compare", &check_},
         {"--program", "FILE", "Check this per-device program in place of tessera's own", &program_},
         {"--rtol", "X", "Check to this relative tolerance, not to what rounding explains", &rtol_},
         {"--atol", "X", "Or to this absolute one; given one of the two, the other is 0", &atol_},
         {"--partitioned", "", "MODULE is a per-device program; arrays have a leading axis of devices", &partitioned_},
         {"--repeat", "K", "Run K times after a warm-up; --stats has the median", &repeat_},
         {"--stats", "FILE", "Write times, instruction counts and peak memory as JSON", &stats_}});
    executor_.describe_to(options);
    executor_.describe_profile_to(options);
    partitioning_.describe_to(options);
    return {"run", "Partition a module and run it on any number of devices", run_examples, options};
  }

  result<exit_status> execute(source_file& source) override {
    TESSERA_TRY(check_usage());
    TESSERA_TRY_ASSIGN(const spmd_options how, for_library(partitioning_, input_, source));
    process_group& processes = executor_.processes();
    TESSERA_TRY_ASSIGN(source, read_together(input_.path, processes));
    TESSERA_TRY_ASSIGN(const parsed_module parsed,
                       partitioned_ ? parse_per_device(source, input_) : parse_module(source));
    const hlo::module& whole = parsed.program;
    std::optional<hlo::module> split;
    if (program_) {
      TESSERA_TRY_ASSIGN(split, read_program(parsed, how, source));
    } else if (!partitioned_) {
      TESSERA_TRY_ASSIGN(partition_result own, partition(whole, how));
      figures_ = partition_figures(parsed.seconds, own.statistics, whole, own.program);
      split = std::move(own.program);
    } else {
      figures_ = partition_figures(parsed.seconds, {}, whole, whole);
    }
    TESSERA_TRY_ASSIGN(device_run devices, prepare(whole, split ? *split : whole));
    if (inputs_) warn_of_extra_input(npy_path(*inputs_, devices.entry_ports().parameters.size()));
    set_stage("placing the arguments");
    const argument_source arguments = arguments_for(whole);
    TESSERA_TRY(devices.set_arguments(arguments));
    if (outputs_ && processes.leads()) TESSERA_TRY(driver::make_directory(*outputs_));

    TESSERA_TRY_ASSIGN(const double run_seconds, time_runs(devices, repeat_));
    figures_.push_back({"run_seconds", run_seconds});
    figures_.push_back({"peak_bytes", devices.peak_bytes()});

    TESSERA_TRY(executor_.print_profile(devices.executable()));
    set_stage("collecting the results");
    temporary_files files;
    if (outputs_) TESSERA_TRY(save_results(devices, *outputs_, files));
    if (stats_ && processes.leads()) TESSERA_TRY(write_file(*stats_, to_json(figures_)));
    result<exit_status> status = exit_status::success;
    if (check_) {
      status = check_run(devices, {source, whole, *split, program_.has_value()}, options_of_check(how, arguments));
    } else if (!outputs_ && stats_ != "-") {
      TESSERA_TRY(print_results(devices));
    }
    // Only now, since the results may replace the arguments, which the check reads again.
    TESSERA_TRY(files.commit());
    return status;
  }

 private:
  [[nodiscard]] result<void> check_usage() const {
    if (check_ && partitioned_) {
      return invalid_input("--check cannot go with --partitioned")
          .with_note("the check needs the unpartitioned module to compare with");
    }
    if (!check_ && (rtol_ || atol_)) return invalid_input("--rtol and --atol need --check");
    if (!check_ && program_) {
      return invalid_input("--program needs --check").with_note("to run a per-device program alone, use --partitioned");
    }
    if (program_ == "-" && input_.path == "-")
      return invalid_input("MODULE and --program cannot both be standard input");
    return executor_.check();
  }

  /// While it is parsed, `shown` is its text, so that an error has its place in that.
  result<hlo::module> read_program(const parsed_module& whole, const spmd_options& how, source_file& shown) {
    TESSERA_TRY_ASSIGN(source_file program_text, read_together(*program_, executor_.processes()));
    source_file module_text = std::exchange(shown, std::move(program_text));
    TESSERA_TRY_ASSIGN(parsed_module given, parse_as_written(shown, input_, driver::counts_of(whole.program)));
    shown = std::move(module_text);
    figures_ = partition_figures(whole.seconds, {}, whole.program, given.program);
    return driver::as_program_of(whole.program, std::move(given.program), how);
  }

  result<device_run> prepare(const hlo::module& whole, const hlo::module& per_device) {
    const device_counts grid = per_device.header.counts();
    ports entry_ports = partitioned_ ? stacked_ports(per_device, std::int64_t{grid.replicas} * grid.partitions)
                                     : sharded_ports(whole, per_device);
    set_stage("compiling");
    const stopwatch watch;
    TESSERA_TRY_ASSIGN(exec::any_executable compiled, executor_.compile(per_device, grid));
    figures_.push_back({"prepare_seconds", watch.seconds()});
    return device_run(std::move(compiled), std::move(entry_ports), grid.partitions, executor_.processes());
  }

  [[nodiscard]] argument_source arguments_for(const hlo::module& whole) const {
    if (!inputs_) return random_arguments(whole);
    return [this](std::size_t leaf, const shape& form, const tile_box& box) {
      return read_npy(npy_path(*inputs_, leaf), form, box);
    };
  }

  [[nodiscard]] check_options options_of_check(const spmd_options& how, const argument_source& arguments) const {
    check_options options{.partitioning = how, .arguments = arguments, .bounds = driver::bounds_of(rtol_, atol_)};
    executor_.set_up(options);
    return options;
  }

  module_options input_;
  driver::partition_options partitioning_;
  executor_options executor_;
  std::optional<std::string> inputs_;
  std::optional<std::string> outputs_;
  std::optional<std::string> stats_;
  std::optional<int> repeat_;
  std::optional<std::string> program_;
  std::optional<double> rtol_;
  std::optional<double> atol_;
  bool check_ = false;
  bool partitioned_ = false;
  statistics figures_;
};

const registration<run_command> run_registration;

}  // namespace
}  // namespace tessera::cli
