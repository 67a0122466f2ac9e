// The `tessera` command: turns each way that a subcommand can end into one message and an exit status.

#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>

#include <tessera/support/diagnostic.hpp>

#include "command.hpp"

namespace tessera::cli {
namespace {

result<exit_status> dispatch(int count, const char* const* arguments, source_file& source) {
  TESSERA_TRY_ASSIGN(command* const chosen, parse_arguments(count, arguments));
  if (chosen == nullptr) return exit_status::success;
  return chosen->execute(source);
}

exit_status report(const error& failure, const source_file& source) {
  const bool in_source = failure.place().known() && !source.name.empty();
  print_message(in_source ? render(failure, source.name, source.contents) : render(error(failure).at({}), "tessera"));
  return failure.kind() == error_kind::unsupported ? exit_status::unsupported : exit_status::bad_input;
}

exit_status report_out_of_memory() {
  print_message("tessera: error: out of memory");
  return exit_status::unsupported;
}

exit_status run_to_end(int count, const char* const* arguments) {
  try {
    source_file source;
    const result<exit_status> outcome = dispatch(count, arguments, source);
    return outcome ? *outcome : report(outcome.error(), source);
  } catch (const std::bad_alloc&) {
    return report_out_of_memory();
  } catch (const std::length_error&) {
    return report_out_of_memory();
  } catch (const std::exception& thrown) {
    return report(unsupported(std::string_view(thrown.what())), {});
  }
}

}  // namespace
}  // namespace tessera::cli

int main(int argc, char** argv) {
  // A closed pipe or a limit on file sizes must fail the write, not kill the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return static_cast<int>(tessera::cli::run_to_end(argc, argv));
}
