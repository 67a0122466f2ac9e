#include <utility>

#include <tessera/hlo/print.hpp>
#include <tessera/hlo/stablehlo.hpp>

#include "front_end.hpp"
#include "io/progress.hpp"

namespace tessera::cli {
namespace {

result<parsed_module> parse_and(const source_file& source, const auto& accept, const char* next_stage) {
  set_stage("reading the module");
  const stopwatch watch;
  TESSERA_TRY_ASSIGN(hlo::module program, driver::parse_source(source));
  TESSERA_TRY(accept(program));
  const double seconds = watch.seconds();
  set_stage(next_stage);
  return parsed_module{std::move(program), seconds};
}

}  // namespace

void module_options::describe_to(std::vector<option>& options) {
  options.push_back({"MODULE", "", "HLO or StableHLO text; - is standard input", &path});
  describe_counts_to(options);
}

void module_output::describe_to(std::vector<option>& options) {
  options.push_back({"-o,--output", "FILE", "Write the program here instead of to standard output", &path});
  options.push_back({"--format", "hlo|stablehlo", "The text to print (default: hlo)", &format});
}

result<void> module_output::check() const {
  if (!format || format == "hlo" || format == "stablehlo") return {};
  return invalid_input("--format needs hlo or stablehlo, not '", *format, '\'');
}

result<void> module_output::write(const hlo::module& program) const {
  if (format != "stablehlo") return write_file(path.value_or("-"), hlo::print(program));
  TESSERA_TRY_ASSIGN(const std::string printed, hlo::print_stablehlo(program));
  return write_file(path.value_or("-"), printed);
}

result<spmd_options> for_library(const driver::partition_options& given, const module_options& input,
                                 const source_file& source) {
  const auto warn = [&source, lines = std::optional<line_index>()](source_span place,
                                                                   std::string_view message) mutable {
    if (!lines) lines.emplace(source);
    print_message(concat(lines->spell(place), ": warning: ", message));
  };
  return given.for_partitioner(input, {warn, write_file});
}

result<parsed_module> parse_module(const source_file& source) {
  TESSERA_TRY_ASSIGN(parsed_module parsed, parse_and(source, driver::verify_module, "partitioning"));
  TESSERA_TRY(driver::check_is_whole(parsed.program));
  return parsed;
}

result<parsed_module> parse_as_written(const source_file& source, const module_options& input,
                                       const driver::device_options& otherwise) {
  return parse_and(
      source, [&](hlo::module& program) { return driver::take_as_written(program, input, otherwise); }, "working");
}

result<parsed_module> parse_per_device(const source_file& source, const module_options& input) {
  return parse_and(source, [&](hlo::module& program) { return driver::take_as_per_device(program, input); }, "working");
}

statistics partition_figures(double parse_seconds, const partition_statistics& times, const hlo::module& whole,
                             const hlo::module& per_device) {
  return {{"parse_seconds", parse_seconds},
          {"propagate_seconds", times.propagate_seconds},
          {"partition_seconds", times.partition_seconds},
          {"instructions_in", static_cast<std::int64_t>(whole.instruction_count())},
          {"instructions_out", static_cast<std::int64_t>(per_device.instruction_count())}};
}

}  // namespace tessera::cli
