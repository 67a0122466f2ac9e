// Plans, against brute force and against the report on the module that they give.
#include <filesystem>

#include <tessera/cost.hpp>
#include <tessera/hlo.hpp>
#include <tessera/report.hpp>
#include <tessera/search.hpp>
#include <tessera/spmd/partition.hpp>

#include "contents.hpp"
#include "generators/chooser.hpp"
#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::search_test {
namespace {

/// Splitting pays on it, however small the arrays are.
spmd_options on_slow_devices(int devices, double link_bandwidth = 1e9) {
  const cost::interconnect links{.node_size = 2, .inside = {link_bandwidth, 0}, .between = {link_bandwidth / 4, 0}};
  return {.devices = devices,
          .machine = cost::machine{.flops = {{"f32", 1e6}}, .memory_bandwidth = 1e6, .links = links}};
}

report::summary figures_of(const hlo::module& program, const spmd_options& options) {
  return unwrap(report::explain(program, options)).sum();
}

/// Of a module with shardings in GSPMD's spelling.
std::string without_annotations(std::string source) {
  for (std::size_t first = 0; (first = source.find(", sharding={", first)) != std::string::npos;) {
    std::size_t end = source.find('{', first) + 1;
    for (int depth = 1; depth > 0; ++end)
      depth += static_cast<int>(source[end] == '{') - static_cast<int>(source[end] == '}');
    source.erase(first, end - first);
  }
  constexpr std::string_view target = R"(, custom_call_target="Sharding")";
  for (std::size_t at = 0; (at = source.find(target)) != std::string::npos;) {
    source.erase(at, source.find('\n', at) - at);
    source.replace(source.rfind("custom-call(", at), std::string_view("custom-call").size(), "copy");
  }
  return source;
}

TEST_CASE("each program of the corpus is really split once its annotations are gone, and is as its plan says") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TESSERA_TEST_DATA "/corpus")) {
    const std::string source = entry.is_directory() ? contents_of(entry.path() / "module.gspmd.hlo") : "";
    if (source.empty() || source.size() > 20'000 || source.find("SPMDFullToShard") != std::string::npos) continue;
    CAPTURE(entry.path());
    const hlo::module program = unwrap(hlo::parse(without_annotations(source)));
    const search::plan found =
        unwrap(search::find_plan(program, on_slow_devices(6), {.grid = unwrap(mesh::make({{"x", 3}, {"y", 2}}))}));
    const report::summary figures = figures_of(unwrap(hlo::parse(hlo::print(found.program))), on_slow_devices(6));
    CHECK(figures.serial_seconds == found.figures.serial_seconds);
    CHECK(figures.peak_bytes == found.figures.peak_bytes);
    CHECK(figures.serial_seconds < 0.75 * figures_of(program, on_slow_devices(1)).serial_seconds);
    ++count;
  }
  CHECK(count > 15);
}

/// A few ops on two matrices. The shardings are those of the matrices and of the result.
std::string random_module(chooser random, const std::array<std::string_view, 3>& shardings = {}) {
  const int size = 4 << random.below(3);
  const text type = concat("f32[", size, ',', size, ']');
  const auto annotation = [&](int index) {
    return shardings[index].empty() ? text() : concat(", sharding=", shardings[index]);
  };
  text body;
  for (const int index : {0, 1})
    body << 'v' << index << " = " << type << " parameter(" << index << ')' << annotation(index) << '\n';
  for (int index = 2; index < 5; ++index) {
    body << (index == 4 ? "ROOT v" : "v") << index << " = " << type;
    const text operands = concat("(v", index - 1, ", v", random.below(index - 1), ')');
    const int kind = random.below(4);
    if (kind == 0) body << " add" << operands;
    if (kind == 1) body << " transpose(v" << index - 1 << "), dimensions={1,0}";
    if (kind > 1)
      body << " dot" << operands << ", lhs_contracting_dims={" << random.below(2) << "}, rhs_contracting_dims={0}";
    body << (index == 4 ? annotation(2) : text()) << '\n';
  }
  return module_of(body.view());
}

TEST_CASE(
    "on small random programs no shardings of the arguments and the result beat the plan, which computes the same") {
  constexpr std::array<std::string_view, 9> all{"{replicated}",
                                                "{devices=[4,1]<=[4]}",
                                                "{devices=[1,4]<=[4]}",
                                                "{devices=[2,2]<=[4]}",
                                                "{devices=[2,2]<=[2,2]T(1,0)}",
                                                "{devices=[2,1,2]<=[4] last_tile_dim_replicate}",
                                                "{devices=[1,2,2]<=[4] last_tile_dim_replicate}",
                                                "{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}",
                                                "{devices=[1,2,2]<=[2,2]T(1,0) last_tile_dim_replicate}"};
  chooser random;
  for (int round = 0; round < 5; ++round) {
    const spmd_options options = on_slow_devices(4, 1e4 * (1 << random.below(10)));
    const std::string source = random_module(random);
    CAPTURE(source);
    double least = 1e300;
    for (std::size_t each = 0; each < all.size() * all.size() * all.size(); ++each) {
      const std::string annotated = random_module(random, {all[each % 9], all[each / 9 % 9], all[each / 81]});
      least = std::min(least, figures_of(unwrap(hlo::parse(annotated)), options).serial_seconds);
    }
    const search::plan found = unwrap(search::find_plan(unwrap(hlo::parse(source)), options));
    CHECK(found.figures.serial_seconds <= least * (1 + 1e-9));
    unwrap(partition_and_check(hlo::print(found.program), options));
  }
}

/// `layers` products in a row, and their weights changed in place.
hlo::module chain(int layers, std::string_view of_input = "") {
  text aliases;
  text body = concat("x0 = f32[64,32] parameter(", layers, ')', of_input, '\n');
  text results;
  text types;
  for (int layer = 0; layer < layers; ++layer) {
    aliases << (layer > 0 ? ", {" : "{") << layer << "}: (" << layer << ", {}, may-alias)";
    body << 'w' << layer << " = f32[32,32] parameter(" << layer << ")\nx" << layer + 1 << " = f32[64,32] dot(x" << layer
         << ", w" << layer << "), lhs_contracting_dims={1}, rhs_contracting_dims={0}\nn" << layer
         << " = f32[32,32] negate(w" << layer << ")\n";
    results << 'n' << layer << ", ";
    types << "f32[32,32], ";
  }
  return unwrap(hlo::parse(concat("HloModule m, input_output_alias={", aliases, "}\nENTRY e {\n", body, "ROOT t = (",
                                  types, "f32[64,32]) tuple(", results, 'x', layers, ")\n}")));
}

TEST_CASE("a plan fits its memory, and returns donated arrays as they came") {
  const hlo::module program = chain(12);
  spmd_options options = on_slow_devices(4, 1e3);
  const search::plan roomy = unwrap(search::find_plan(program, options));
  options.memory = report::within_memory(roomy.figures.peak_bytes * 2 / 3);
  const search::plan tight = unwrap(search::find_plan(program, options));
  CHECK(figures_of(tight.program, options).peak_bytes <= options.memory->bytes);
  CHECK(tight.figures.serial_seconds > roomy.figures.serial_seconds);
  for (int layer = 0; layer < 12; ++layer) CHECK(tight.results[layer].how == tight.parameters[layer].how);
  options.memory = report::within_memory(1000);
  CHECK(fails_with(search::find_plan(program, options), "the least memory found"));
}

TEST_CASE("annotations stay") {
  const hlo::module program = chain(2, ", sharding={devices=[1,2,2]<=[4] last_tile_dim_replicate}");
  const hlo::instruction_id input = program.parameters(program.entry())[2];
  CHECK(*unwrap(search::find_plan(program, on_slow_devices(4))).program.sharding_of(input) ==
        *program.sharding_of(input));
}

TEST_CASE("a donated argument and the members of a shard group lie as the one of them that is annotated") {
  const search::plan found = unwrap(search::find_plan(unwrap(hlo::parse(R"(
    HloModule m, input_output_alias={ {}: (2, {}, may-alias) }
    ENTRY e {
      p = f32[8,8] parameter(0), sharding={unknown shard_as 1}
      q = f32[8,8] parameter(1), sharding={devices=[4,1]<=[4] shard_as 1}
      r = f32[8,8] parameter(2)
      t = f32[8,8] transpose(p), dimensions={1,0}
      s = f32[8,8] add(t, q)
      ROOT d = f32[8,8] add(s, r), sharding={devices=[4,1]0,2,3,1}
    })")),
                                                      on_slow_devices(4)));
  const auto parameter = [&](int number) {
    return *found.program.sharding_of(found.program.parameters(found.program.entry())[number]);
  };
  CHECK(parameter(0) == parameter(1));
  CHECK(concat(parameter(2)) == "{devices=[4,1]0,2,3,1}");
}

TEST_CASE("a plan for a module of Shardy's splits what is open, and is the same in either text") {
  const search::plan found = unwrap(search::find_plan(unwrap(hlo::parse(R"(module @m {
    sdy.mesh @mesh = <["x"=2, "y"=2]>
    func.func public @main(%a: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                           %b: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{?}, {?}]>})
        -> (tensor<8x8xf32>, tensor<8x8xf32>) {
      %0 = stablehlo.exponential %a : tensor<8x8xf32>
      %1 = stablehlo.exponential %b : tensor<8x8xf32>
      return %0, %1 : tensor<8x8xf32>, tensor<8x8xf32>
    }})")),
                                                      on_slow_devices(4)));
  CHECK(found.figures.peak_bytes == 128 + (3 * 64));
  for (const hlo::module& read :
       {unwrap(hlo::parse(hlo::print(found.program))), unwrap(hlo::parse(unwrap(hlo::print_stablehlo(found.program))))})
    CHECK(figures_of(read, on_slow_devices(4)).peak_bytes == found.figures.peak_bytes);
}

TEST_CASE("many equal layers cost each what a few do") {
  const search::search_options one_mesh{.grid = unwrap(mesh::make({{"x", 4}}))};
  const auto seconds = [&](int layers) {
    return unwrap(search::find_plan(chain(layers), on_slow_devices(4), one_mesh)).figures.serial_seconds / layers;
  };
  CHECK(seconds(800) == doctest::Approx(seconds(20)).epsilon(0.02));
}

TEST_CASE("a search that is stopped at once gives a plan") {
  const search::plan found =
      unwrap(search::find_plan(chain(3), on_slow_devices(8), {.should_stop = [] { return true; }}));
  CHECK(found.was_stopped);
  CHECK(found.figures.flops < figures_of(chain(3), on_slow_devices(1)).flops);
}

}  // namespace
}  // namespace tessera::testing::search_test
