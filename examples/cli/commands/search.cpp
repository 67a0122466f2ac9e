// tessera search: prints the module with the shardings that make it fastest.
#include <atomic>
#include <chrono>
#include <csignal>
#include <iostream>

#include <tessera/driver/explain.hpp>
#include <tessera/search/search.hpp>
#include <tessera/show/plan.hpp>

#include "dispatch/command.hpp"
#include "front_end.hpp"
#include "io/progress.hpp"

namespace tessera::cli {
namespace {

constexpr std::string_view search_examples =
    R"(  tessera search step.hlo --devices 256 --machine h100 --memory 64GiB -o planned.hlo
  tessera search step.hlo --mesh data=32,model=8 --machine h100 --time-limit 5 -o planned.hlo)";

std::atomic<bool> is_interrupted = false;

/// A second Ctrl-C ends the program.
void note_interrupt(int signal) {
  is_interrupted = true;
  std::signal(signal, SIG_DFL);
}

class search_command final : public command {
 public:
  description describe() override {
    std::vector<option> options;
    input_.describe_to(options);
    output_.describe_to(options);
    options.insert(options.end(),
                   {{"--mesh", "AXES", "Search on this mesh alone, as in data=2,model=4", &mesh_},
                    {"--time-limit", "SECONDS", "Then take the best plan so far, as Ctrl-C does", &seconds_}});
    partitioning_.describe_to(options);
    return {"search", "Find the mesh and the shardings that make a module fastest", search_examples, options};
  }

  result<exit_status> execute(source_file& source) override {
    const auto start = std::chrono::steady_clock::now();
    TESSERA_TRY(output_.check());
    TESSERA_TRY_ASSIGN(source, read_file(input_.path));
    TESSERA_TRY_ASSIGN(const parsed_module parsed, parse_module(source));
    TESSERA_TRY_ASSIGN(const spmd_options how, for_library(partitioning_, input_, source));
    const auto should_stop = [&] {
      return is_interrupted ||
             (seconds_ && std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() >= *seconds_);
    };
    const auto earlier = std::signal(SIGINT, note_interrupt);
    if (earlier == SIG_IGN) std::signal(SIGINT, SIG_IGN);
    const result<search::plan> found =
        search::find_plan(parsed.program, how,
                          {mesh_.value_or(mesh()), should_stop,
                           [](std::string_view stage) { set_stage(std::string(stage)); }, driver::on_all_cores});
    std::signal(SIGINT, earlier);
    if (!found) return found.error();
    TESSERA_TRY(output_.write(found->program));
    const auto hidden = hide_progress();
    std::cerr << show::to_text(*found);
    return exit_status::success;
  }

 private:
  module_options input_;
  driver::partition_options partitioning_;
  module_output output_;
  std::optional<mesh> mesh_;
  std::optional<double> seconds_;
};

const registration<search_command> search_registration;

}  // namespace
}  // namespace tessera::cli
