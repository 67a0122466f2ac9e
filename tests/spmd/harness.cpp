#include <cstring>
#include <random>

#include <tessera/exec/cpu.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/ir/constant.hpp>
#include <tessera/runtime.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/support/diagnostic.hpp>

#include "harness.hpp"

namespace tessera::testing {
namespace {

result<array> small_numbers(const shape& form, std::mt19937& random) {
  TESSERA_TRY_ASSIGN(array values, array::zeros(form));
  const bool is_signed = !is_unsigned_integer(form.type) && form.type != element_type::pred;
  for (std::byte* next = values.bytes().data(); next != values.bytes().data() + values.bytes().size();) {
    const int number = is_signed ? static_cast<int>(random() % 7) - 3 : static_cast<int>(random() % 2);
    const constant_op element = scalar_constant(form.type, number);
    next = std::copy(element.bytes.begin(), element.bytes.end(), next);
  }
  return values;
}

/// One for each array of the instruction.
void collect_shardings(const hlo::module& program, hlo::instruction_id id, std::vector<sharding>& found) {
  if (leaf_count(program.shape_of(id)) == 0) return;
  const sharding& given = *program.sharding_of(id);
  if (!given.is_tuple()) found.push_back(given);
  found.insert(found.end(), given.elements().begin(), given.elements().end());
}

}  // namespace

result<void> compare_runs(const hlo::module& whole, const hlo::module& per_device, int devices,
                          const custom_kernels& kernels) {
  TESSERA_TRY_ASSIGN(cpu::executable one, cpu::compile(whole, {.threads = 1, .kernels = kernels}));
  TESSERA_TRY_ASSIGN(cpu::executable many,
                     cpu::compile(per_device, {.threads = 1, .partitions = devices, .kernels = kernels}));
  std::vector<sharding> inputs;
  std::vector<sharding> outputs;
  for (const auto id : per_device.parameters(per_device.entry())) collect_shardings(per_device, id, inputs);
  collect_shardings(per_device, per_device.root(per_device.entry()), outputs);

  std::mt19937 random(7);
  for (int leaf = 0; leaf < std::ssize(one.parameter_shapes()); ++leaf) {
    TESSERA_TRY_ASSIGN(const array argument, small_numbers(one.parameter_shapes()[leaf], random));
    TESSERA_TRY(one.set_argument(0, leaf, argument));
    TESSERA_TRY_ASSIGN(const std::vector<array> tiles, split_tiles(argument, inputs[leaf], devices));
    for (int device = 0; device < devices; ++device) TESSERA_TRY(many.set_argument(device, leaf, tiles[device]));
  }
  TESSERA_TRY(one.run());
  TESSERA_TRY(many.run());

  for (int leaf = 0; leaf < std::ssize(one.result_shapes()); ++leaf) {
    TESSERA_TRY_ASSIGN(const array expected, one.fetch_result(0, leaf));
    std::vector<array> tiles;
    for (int device = 0; device < devices; ++device) {
      TESSERA_TRY_ASSIGN(array tile, many.fetch_result(device, leaf));
      tiles.push_back(std::move(tile));
    }
    TESSERA_TRY_ASSIGN(const joined_tiles actual, join_tiles(tiles, outputs[leaf], expected.shape()));
    if (actual.conflict) return invalid_input("the replicas of result ", leaf, " disagree");
    // Ops that round run in f64, on whole numbers. Where those cancel, what is left is noise on their scale of 1.
    tolerance allowed = default_tolerance(expected);
    if (real_part_type(expected.shape().type) == element_type::f64) allowed.absolute += 1e-12;
    TESSERA_TRY_ASSIGN(const comparison outcome, compare_arrays(actual.whole, expected, allowed));
    if (!outcome.agrees()) return invalid_input("in result ", leaf, ", ", outcome);
  }
  return {};
}

result<hlo::module> partition_and_check(std::string_view source, const spmd_options& options,
                                        const custom_kernels& kernels) {
  TESSERA_TRY_ASSIGN(const hlo::module whole, hlo::parse(source));
  TESSERA_TRY_ASSIGN(const partition_result split, partition(whole, options));
  const std::string printed = hlo::print(split.program);
  const auto checked = [&]() -> result<hlo::module> {
    TESSERA_TRY_ASSIGN(hlo::module again, hlo::parse(printed));
    TESSERA_TRY(hlo::verify(again));
    TESSERA_TRY(compare_runs(whole, again, *again.header.num_partitions, kernels));
    return again;
  };
  result<hlo::module> outcome = checked();
  if (!outcome) return std::move(outcome).error().with_note("the per-device program is\n", printed);
  return outcome;
}

std::string collectives_of(const hlo::module& program) {
  text found;
  for (std::uint32_t index = 0; index < program.instruction_count(); ++index) {
    const hlo::instruction_id id{index};
    if (!is_collective(program.opcode_of(id))) continue;
    for (const shape* array : leaves(program.shape_of(id)))
      found << (found.empty() ? "" : ", ") << program.opcode_of(id) << ' ' << *array;
  }
  return std::string(found.view());
}

std::string collectives_for(std::string_view entry) {
  const result<hlo::module> split = partition_and_check(module_of(entry));
  return split ? collectives_of(*split) : std::string(render(split.error()).view());
}

std::string module_of(std::string_view entry) {
  return std::string(R"(HloModule test
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
max {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] maximum(a, b)
}
ENTRY main {
)")
      .append(entry)
      .append("\n}\n");
}

}  // namespace tessera::testing
