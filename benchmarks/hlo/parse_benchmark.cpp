// Reading, checking and printing a stack of layers. Time should grow with the layers and no faster.
#include <cstdint>
#include <string>

#include <benchmark/benchmark.h>

#include <tessera/hlo/builder.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>

namespace tessera {
namespace {

hlo::module stack_of_layers(std::int64_t layers) {
  const hlo::instruction_options annotated{
      .sharding = sharding::maximal(1),
      .raw_attributes = {{"metadata", R"({op_name="jit_step/layers/dense" source_file="model.py" source_line=42})"}}};
  hlo::builder b;
  hlo::instruction_id x = b.parameter(array_shape(element_type::bf16, {64, 512}));
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const auto w = b.parameter(array_shape(element_type::bf16, {512, 512}), annotated);
    const auto h = b.make(dot_op{.lhs_contracting_dims = {1}, .rhs_contracting_dims = {0}}, {x, w}, annotated);
    const auto total = b.make(broadcast_op{{0}}, {b.reduce(opcode::add, h, {1})}, {.shape = b.shape_of(h)});
    x = b.make(opcode::tanh, {b.make(opcode::divide, {h, total})}, annotated);
  }
  return *std::move(b).finish(x);
}

template <class Work>
void measure(benchmark::State& state, Work work) {
  const hlo::module program = stack_of_layers(state.range(0));
  const std::string source = hlo::print(program);
  for ([[maybe_unused]] auto iteration : state) {
    auto outcome = work(program, source);
    benchmark::DoNotOptimize(outcome);
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(program.instruction_count()));
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(source.size()));
}

void hlo_parse(benchmark::State& state) {
  measure(state, [](const hlo::module&, const std::string& source) { return hlo::parse(source); });
}

void hlo_verify(benchmark::State& state) {
  measure(state, [](const hlo::module& program, const std::string&) { return hlo::verify(program); });
}

void hlo_print(benchmark::State& state) {
  measure(state, [](const hlo::module& program, const std::string&) { return hlo::print(program); });
}

BENCHMARK(hlo_parse)->Arg(100)->Arg(1000)->Unit(benchmark::kMicrosecond);
BENCHMARK(hlo_verify)->Arg(100)->Arg(1000)->Unit(benchmark::kMicrosecond);
BENCHMARK(hlo_print)->Arg(100)->Arg(1000)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace tessera
