// tessera calibrate: measures an executor, and writes a machine file for it.
#include <string>

#include <fmt/format.h>

#include <tessera/driver/calibrate.hpp>
#include <tessera/driver/machine.hpp>
#include <tessera/runtime/random.hpp>

#include "dispatch/command.hpp"
#include "front_end.hpp"
#include "run/executors.hpp"
#include "run/time_runs.hpp"

namespace tessera::cli {
namespace {

constexpr std::string_view calibrate_examples = R"(  tessera calibrate --devices 8 -o here.json
  tessera calibrate --executor cuda --tf32 -o gpu.json
  mpirun -n 4 tessera calibrate --executor mpi -o ranks.json)";

class calibrate_command final : public command {
 public:
  description describe() override {
    std::vector<option> options{
        {"--devices", "N", "As many as will run together (default: one for each process)", &devices_},
        {"-o,--output", "FILE", "Write the machine here instead of to standard output", &output_},
        {"--repeat", "K", "Measure everything K times, and take the best (default: 3)", &repeat_}};
    executor_.describe_to(options);
    return {"calibrate", "Measure an executor, and write a machine file for it", calibrate_examples, options};
  }

  result<exit_status> execute(source_file& /*source*/) override {
    TESSERA_TRY(executor_.check());
    const int devices = devices_.value_or(executor_.processes().size());
    const auto time_of = [&](const hlo::module& program) { return seconds_of(program); };
    driver::calibration_options how{devices};
    how.rounds = repeat_.value_or(how.rounds);
    TESSERA_TRY_ASSIGN(cost::machine found, driver::calibrate(time_of, how));
    found.name = fmt::format("{} x {}", devices, executor_.name());
    if (executor_.processes().leads()) TESSERA_TRY(write_file(output_.value_or("-"), driver::print_machine(found)));
    return exit_status::success;
  }

 private:
  [[nodiscard]] result<double> seconds_of(const hlo::module& program) const {
    constexpr int runs = 7;
    const device_counts grid = program.header.counts();
    TESSERA_TRY_ASSIGN(exec::any_executable compiled, executor_.compile(program, grid));
    device_run run(std::move(compiled), sharded_ports(program, program), grid.partitions, executor_.processes());
    TESSERA_TRY(run.set_arguments(random_arguments(program)));
    TESSERA_TRY_ASSIGN(const double own, time_runs(run, runs));
    TESSERA_TRY_ASSIGN(const std::string leaders, executor_.processes().first_of(fmt::format("{}", own)));
    return std::stod(leaders);
  }

  executor_options executor_;
  std::optional<int> devices_;
  std::optional<std::string> output_;
  std::optional<int> repeat_;
};

const registration<calibrate_command> calibrate_registration;

}  // namespace
}  // namespace tessera::cli
