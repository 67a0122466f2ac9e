// tessera explain: says why each collective is there, and what the program costs.
#include <utility>

#include <tessera/show/report.hpp>

#include "dispatch/command.hpp"
#include "front_end.hpp"

namespace tessera::cli {
namespace {

constexpr std::string_view explain_examples = R"(  tessera explain step.hlo
  tessera explain step.hlo --format html -o step.html
  tessera explain step.hlo --format json | jq .bytes
  tessera explain after_spmd.hlo --partitioned --devices 8 --mesh data=2,model=4)";

class explain_command final : public command {
 public:
  description describe() override {
    std::vector<option> options;
    input_.describe_to(options);
    options.insert(options.end(),
                   {{"--format", "FORMAT", "text (the default), json or html", &format_},
                    {"-o,--output", "FILE", "Write the report here instead of to standard output", &output_},
                    {"--top", "K", "Rows in each list of the text (default: 20); the other formats have all", &top_},
                    {"--mesh", "AXES", "Name the axes, as in data=2,model=4 (default: the module's mesh)", &mesh_},
                    {"--partitioned", "", "MODULE is a per-device program, such as a dump from XLA", &partitioned_}});
    partitioning_.describe_to(options);
    return {"explain", "Say why each collective is there, and what a module costs each device", explain_examples,
            options};
  }

  result<exit_status> execute(source_file& source) override {
    const std::string format = format_.value_or("text");
    if (format != "text" && format != "json" && format != "html") {
      return invalid_input("--format must be text, json or html, not ", format);
    }
    const mesh grid = mesh_.value_or(mesh());
    if (!input_.devices && !grid.empty()) input_.devices = grid.device_count();
    if (partitioned_ && partitioning_.max_replicated)
      return invalid_input("--max-replicated cannot go with --partitioned");
    TESSERA_TRY_ASSIGN(source, read_file(input_.path));
    TESSERA_TRY_ASSIGN(const parsed_module parsed,
                       partitioned_ ? parse_per_device(source, input_) : parse_module(source));
    TESSERA_TRY_ASSIGN(spmd_options how, for_library(partitioning_, input_, source));
    const std::optional<std::int64_t> limit = std::exchange(how.max_replicated_bytes, std::nullopt);
    TESSERA_TRY_ASSIGN(const report::explanation found,
                       partitioned_ ? report::explain_partitioned(parsed.program, grid, how.machine)
                                    : report::explain(parsed.program, how, grid));
    const auto rows = static_cast<std::size_t>(top_.value_or(show::default_rows));
    const std::string page = format == "json"   ? show::to_json(found, source)
                             : format == "html" ? show::to_html(found, source)
                                                : show::to_text(found, source, rows);
    TESSERA_TRY(write_file(output_.value_or("-"), page));
    // The limit fails the command only after the report that explains it.
    how.max_replicated_bytes = limit;
    how.log = {};
    if (limit) TESSERA_TRY(partition(parsed.program, how));
    return exit_status::success;
  }

 private:
  module_options input_;
  driver::partition_options partitioning_;
  std::optional<std::string> format_;
  std::optional<std::string> output_;
  std::optional<int> top_;
  std::optional<mesh> mesh_;
  bool partitioned_ = false;
};

const registration<explain_command> explain_registration;

}  // namespace
}  // namespace tessera::cli
