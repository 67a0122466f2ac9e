// Real JAX programs against XLA's answers. Each folder of tests/data/corpus is a case; see the README there.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <tessera/hlo.hpp>
#include <tessera/runtime.hpp>
#include <tessera/spmd/partition.hpp>

#include "backend.hpp"
#include "contents.hpp"
#include "cost_model.hpp"
#include "testing.hpp"

namespace tessera::testing::corpus_test {
namespace {

namespace fs = std::filesystem;

hlo::module read_module(std::string_view source) {
  hlo::module program = unwrap(hlo::parse(source));
  unwrap(hlo::verify(program));
  return program;
}

array read_leaf(const fs::path& folder, int leaf, const shape& whole) {
  return unwrap(read_npy(folder / (std::to_string(leaf) + ".npy"), whole));
}

const sharding& leaf_sharding(const hlo::module& program, hlo::instruction_id id, int leaf) {
  const sharding* const annotation = program.sharding_of(id);
  REQUIRE(annotation != nullptr);
  return annotation->is_tuple() ? annotation->elements()[static_cast<std::size_t>(leaf)] : *annotation;
}

exec::any_executable run_on_inputs(const fs::path& folder, const hlo::module& whole, const hlo::module& split,
                                   int devices) {
  exec::any_executable step = unwrap(compile_on_backend(split, {.partitions = devices}));
  int leaf = 0;
  for (std::size_t number = 0; number < whole.parameters(whole.entry()).size(); ++number) {
    const int first = leaf;
    for (const shape* form : leaves(whole.shape_of(whole.parameters(whole.entry())[number]))) {
      const sharding& how = leaf_sharding(split, split.parameters(split.entry())[number], leaf - first);
      int device = 0;
      for (const array& tile : unwrap(split_tiles(read_leaf(folder / "inputs", leaf, *form), how, devices))) {
        unwrap(step.set_argument(device++, leaf, tile));
      }
      ++leaf;
    }
  }
  unwrap(step.run());
  unwrap(step.run());  // On a GPU, only the second run is a graph.
  return step;
}

void check_case(const fs::path& folder, const std::string& module_name) {
  const nlohmann::json facts = nlohmann::json::parse(contents_of(folder / "case.json"));
  const int devices = facts.at("devices");
  const hlo::module whole = read_module(contents_of(folder / module_name));
  // By way of text, because that is what a user hands on.
  const hlo::module split = read_module(hlo::print(unwrap(partition(whole, {.devices = devices})).program));

  const program_cost ours = cost_model(split).total();
  if (facts.contains("xla")) {
    CHECK(ours.bytes <= facts.at("xla").at("bytes").get<std::int64_t>());
    CHECK(ours.flops <= facts.at("xla").at("flops").get<std::int64_t>());
  }
  if (facts.contains("bytes_needed")) CHECK(ours.bytes <= facts.at("bytes_needed").get<std::int64_t>());

  const exec::any_executable step = run_on_inputs(folder, whole, split, devices);
  int leaf = 0;
  for (const shape* form : leaves(whole.shape_of(whole.root(whole.entry())))) {
    std::vector<array> tiles;
    tiles.reserve(static_cast<std::size_t>(devices));
    for (int device = 0; device < devices; ++device) tiles.push_back(unwrap(step.fetch_result(device, leaf)));
    const joined_tiles actual = unwrap(join_tiles(tiles, leaf_sharding(split, split.root(split.entry()), leaf), *form));
    const comparison outcome = unwrap(compare_arrays(actual.whole, read_leaf(folder / "expected", leaf, *form),
                                                     {.relative = facts.at("rtol"), .absolute = facts.at("atol")}));
    CAPTURE(leaf);
    CAPTURE(outcome);
    CHECK(outcome.agrees());
    CHECK(!actual.conflict);
    ++leaf;
  }
}

TEST_CASE("each program gives XLA's results with no more bytes or FLOPs") {
  std::set<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(TESSERA_TEST_DATA "/corpus")) {
    if (entry.is_directory()) folders.insert(entry.path());
  }
  REQUIRE(!folders.empty());
  for (const fs::path& folder : folders) {
    for (const std::string module_name : {"module.hlo", "module.gspmd.hlo"}) {
      const std::string name = folder.filename() / module_name;
      SUBCASE(name.c_str()) { check_case(folder, module_name); }
    }
  }
}

TEST_CASE("the cost model prices collectives, products and counted loops") {
  const hlo::module program = read_module(R"(HloModule priced, num_partitions=4
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
more {
  state = (s32[], f32[8,8]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  three = s32[] constant(3)
  ROOT below = pred[] compare(i, three), direction=LT
}
step {
  state = (s32[], f32[8,8]) parameter(0)
  i = s32[] get-tuple-element(state), index=0
  x = f32[8,8] get-tuple-element(state), index=1
  one = s32[] constant(1)
  next = s32[] add(i, one)
  y = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  z = f32[8,8] all-reduce(y), channel_id=1, replica_groups={{0,1},{2,3}}, use_global_device_ids=true, to_apply=sum
  ROOT after = (s32[], f32[8,8]) tuple(next, z)
}
ENTRY main {
  tile = f32[2,8] parameter(0)
  x = f32[8,8] all-gather(tile), channel_id=2, replica_groups=[1,4]<=[4], dimensions={0}, use_global_device_ids=true
  zero = s32[] constant(0)
  start = (s32[], f32[8,8]) tuple(zero, x)
  ROOT loop = (s32[], f32[8,8]) while(start), condition=more, body=step
})");
  CHECK(cost_model(program).total().bytes == 192 + 3 * 256);
  CHECK(cost_model(program).total().flops == 3 * 2 * 8 * 8 * 8);
}

}  // namespace
}  // namespace tessera::testing::corpus_test
