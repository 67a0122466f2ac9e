#include <cstdint>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>

#include "programs.hpp"

namespace tessera::benchmarks {
namespace {

void time_parse(benchmark::State& state, const std::string& source) {
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(unwrap(hlo::parse(source)));
  state.SetBytesProcessed(state.iterations() * std::ssize(source));
}

void time_verify(benchmark::State& state, const std::string& source) {
  const hlo::module program = unwrap(hlo::parse(source));
  for ([[maybe_unused]] auto round : state) unwrap(hlo::verify(program));
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(program.instruction_count()));
}

void time_print(benchmark::State& state, const std::string& source) {
  const hlo::module program = unwrap(hlo::parse(source));
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(hlo::print(program));
  state.SetBytesProcessed(state.iterations() * std::ssize(hlo::print(program)));
}

const for_each_program parsing("parse", time_parse);
const for_each_program verifying("verify", time_verify);
const for_each_program printing("print", time_print);

}  // namespace
}  // namespace tessera::benchmarks
