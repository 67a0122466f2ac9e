// tessera explain: says whether a program fits, how long it takes, why it communicates, and what to change.
#include <utility>

#include <tessera/driver/explain.hpp>
#include <tessera/show/report.hpp>

#include "dispatch/command.hpp"
#include "front_end.hpp"

namespace tessera::cli {
namespace {

constexpr std::string_view explain_examples = R"(  tessera explain step.hlo --machine h100
  tessera explain step.hlo --machine h100 --mesh data=4,fsdp=64,tensor=4
  tessera explain step.hlo --machine v6e --sweep --devices 256
  tessera explain step.hlo --against after_spmd.hlo --format html -o step.html
  tessera explain step.hlo --format json | jq .bytes
  tessera explain after_spmd.hlo --partitioned --devices 8 --mesh data=2,model=4)";

class explain_command final : public command {
 public:
  description describe() override {
    std::vector<option> options;
    input_.describe_to(options);
    options.insert(
        options.end(),
        {{"--format", "FORMAT", "text (the default), json or html", &format_},
         {"-o,--output", "FILE", "Write the report here instead of to standard output", &output_},
         {"--top", "K", "Rows in each list of the text (default: 20); the other formats have all", &top_},
         {"--mesh", "AXES", "Partition for this mesh, as in data=2,model=4; or name the axes, if the module does not",
          &mesh_},
         {"--sweep", "", "Rank every shape of the mesh, in place of the report", &sweep_},
         {"--against", "FILE", "Set this per-device program beside ours, collective by collective", &against_},
         {"--trials", "K", "Try K changes for advice (default: 2 to 64, by the module's size)", &trials_},
         {"--no-advice", "", "Try none", &no_advice_},
         {"--partitioned", "", "MODULE is a per-device program, such as a dump from XLA", &partitioned_}});
    partitioning_.describe_to(options);
    return {"explain", "Say whether a module fits, how long it takes, and what to change", explain_examples, options};
  }

  result<exit_status> execute(source_file& source) override {
    TESSERA_TRY(check_usage());
    const mesh grid = mesh_.value_or(mesh());
    if (!input_.devices && !grid.empty()) input_.devices = grid.device_count();
    std::optional<hlo::module> other;
    if (against_) {
      TESSERA_TRY_ASSIGN(source, read_file(*against_));
      TESSERA_TRY_ASSIGN(other, driver::parse_source(source));
    }
    TESSERA_TRY_ASSIGN(source, read_file(input_.path));
    TESSERA_TRY_ASSIGN(const parsed_module parsed,
                       partitioned_ ? parse_per_device(source, input_) : parse_module(source));
    TESSERA_TRY_ASSIGN(spmd_options how, for_library(partitioning_, input_, source));
    if (sweep_) {
      TESSERA_TRY_ASSIGN(const report::mesh_ranking ranking,
                         report::sweep(parsed.program, how, grid, driver::on_all_cores));
      TESSERA_TRY(write(ranking));
      return exit_status::success;
    }
    const std::optional<std::int64_t> limit = std::exchange(how.max_replicated_bytes, std::nullopt);
    TESSERA_TRY_ASSIGN(const report::explanation found,
                       driver::explain(parsed.program, how,
                                       {partitioned_, grid, no_advice_ ? 0 : trials_, other ? &*other : nullptr}));
    TESSERA_TRY(write(found, source));
    // The limit fails the command only after the report that explains it.
    how.max_replicated_bytes = limit;
    how.log = {};
    if (limit) TESSERA_TRY(report::explain(parsed.program, how, grid));
    return exit_status::success;
  }

 private:
  [[nodiscard]] result<void> check_usage() const {
    if (format_ && format_ != "text" && format_ != "json" && format_ != "html")
      return invalid_input("--format must be text, json or html, not ", *format_);
    if (partitioned_ && partitioning_.max_replicated)
      return invalid_input("--max-replicated cannot go with --partitioned");
    if (sweep_ && (partitioned_ || against_)) return invalid_input("--sweep cannot go with --partitioned or --against");
    if (against_ == "-" && input_.path == "-")
      return invalid_input("MODULE and --against cannot both be standard input");
    return {};
  }

  [[nodiscard]] result<void> write(const auto&... shown) const {
    const auto rows = static_cast<std::size_t>(top_.value_or(show::default_rows));
    return write_file(output_.value_or("-"), format_ == "json"   ? show::to_json(shown...)
                                             : format_ == "html" ? show::to_html(shown...)
                                                                 : show::to_text(shown..., rows));
  }

  module_options input_;
  driver::partition_options partitioning_;
  std::optional<std::string> format_;
  std::optional<std::string> output_;
  std::optional<int> top_;
  std::optional<mesh> mesh_;
  std::optional<std::string> against_;
  std::optional<int> trials_;
  bool no_advice_ = false;
  bool sweep_ = false;
  bool partitioned_ = false;
};

const registration<explain_command> explain_registration;

}  // namespace
}  // namespace tessera::cli
