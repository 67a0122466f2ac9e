// Advice, other meshes, sweeps and comparisons, each against a report on the program that they speak of.
#include <filesystem>

#include <tessera/cost.hpp>
#include <tessera/spmd/partition.hpp>

#include "contents.hpp"
#include "modules.hpp"

namespace tessera::testing::what_if_test {
namespace {

using namespace reports;

text named(std::string_view dims) {
  return concat(R"(, frontend_attributes={xla.sdy.sharding="#sdy.sharding<@mesh, [)", dims, "]>\"}");
}

hlo::module layer_on(std::string_view axes) {
  return unwrap(hlo::parse(concat("HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<[", axes,
                                  "]>}}\nENTRY e {\n", "x = f32[64,32] parameter(0)", named(R"({\"data\"}, {})"),
                                  "\nw = f32[32,4] parameter(1)", named(R"({\"data\"}, {\"model\"})"),
                                  "\nROOT y = f32[64,4] dot(x, w)", matmul, '}')));
}

mesh grid_of(int data, int model) { return unwrap(mesh::make({{"data", data}, {"model", model}})); }

void check_equal(const report::summary& a, const report::summary& b) {
  CHECK(a.seconds == b.seconds);
  CHECK(a.bytes == b.bytes);
  CHECK(a.flops == b.flops);
  CHECK(a.peak_bytes == b.peak_bytes);
}

TEST_CASE("another mesh gives the report of the module that was written for it") {
  const spmd_options options{.machine = cost::built_in_machine("v5e")};
  // The tiles of an axis of size 1 show nothing of it, but its name does.
  const hlo::module program = layer_on(R"("data"=4, "model"=1)");
  check_equal(unwrap(report::explain(program, options, grid_of(8, 2))).sum(),
              unwrap(report::explain(layer_on(R"("data"=8, "model"=2)"), options)).sum());
  check_equal(unwrap(report::explain(program, options, unwrap(mesh::make({{"model", 4}})))).sum(),
              unwrap(report::explain(layer_on(R"("data"=1, "model"=4)"), options)).sum());
  CHECK(fails_with(report::explain(program, {}, grid_of(2, 8)), "%w: dimension 1 of f32[32,4] cannot be split 8 ways"));
  CHECK(fails_with(report::explain(program, {}, unwrap(mesh::make({{"x", 4}}))), "no axis 'x'"));
  const hlo::module manual = unwrap(hlo::parse(
      R"(HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["data"=4, "model"=1]>}}
         ENTRY e { ROOT x = f32[8] parameter(0), sharding={manual} })"));
  CHECK(fails_with(report::on_mesh(manual, grid_of(2, 2)), "manual region", error_kind::unsupported));
}

TEST_CASE("a sweep has each shape once, with the figures of its own report, and what fits comes first") {
  const hlo::module program = layer_on(R"("data"=2, "model"=2)");
  spmd_options options{.machine = cost::built_in_machine("h100"), .memory = report::within_memory(2000)};
  const report::mesh_ranking ranking = unwrap(report::sweep(program, options, grid_of(4, 4)));
  REQUIRE(ranking.meshes.size() == 5);
  CHECK(std::ranges::is_partitioned(ranking.meshes, &report::swept_mesh::fits));
  CHECK((ranking.meshes[0].fits && !ranking.meshes[2].fits));
  for (const report::swept_mesh& each : ranking.meshes) {
    const result<report::explanation> own = report::explain(program, options, each.grid);
    REQUIRE(own.has_value() == each.refusal.empty());
    CHECK(own.has_value() == (each.grid.axes()[1].size <= 4));
    if (own) check_equal(own->sum(), each.figures);
  }
  CHECK(fails_with(report::sweep(module_of("ROOT x = f32[8] parameter(0)"), {}), "name the axes of a mesh"));
}

TEST_CASE("a comparison pairs the arrays of a combined collective with single ones") {
  constexpr std::string_view all = ", replica_groups={}, channel_id=1, to_apply=sum\n";
  constexpr std::string_view given = "x = f32[8] parameter(0)  y = f32[16] parameter(1)\n";
  const report::explanation ours = unwrap(report::explain_partitioned(
      module_of(concat(given, "a = f32[8] all-reduce(x)", all, "b = f32[8] all-reduce(a)", all))));
  const report::comparison found = report::compare(
      ours,
      unwrap(report::explain_partitioned(module_of(concat(given, "c = (f32[8], f32[16]) all-reduce(x, y)", all)))));
  REQUIRE(found.collectives.size() == 2);
  CHECK((found.collectives[0].ours.runs == 0 && found.collectives[0].theirs.bytes == 112));
  CHECK((found.collectives[1].ours.bytes == 112 && found.collectives[1].theirs.bytes == 56));
  CHECK(found.theirs.bytes == 168);
}

TEST_CASE("advice names every marker that one line of the user's code wrote") {
  text entry("v0 = f32[64,64] parameter(0), sharding={devices=[8,1]<=[8]}\n");
  for (int layer = 1; layer <= 3; ++layer) {
    entry
        << 'c' << layer << " = f32[64,64] custom-call(v" << layer - 1
        << R"(), custom_call_target="Sharding", sharding={devices=[1,8]<=[8]}, metadata={source_file="net.py" source_line=7} v)"
        << layer << " = f32[64,64] sine(c" << layer << "), sharding={devices=[8,1]<=[8]}\n";
  }
  const report::explanation found = unwrap(report::explain(module_of(entry), {}, {}, {}));
  REQUIRE(!found.advice.empty());
  const report::advice& best = found.advice[0];
  CHECK(best.content == "Drop the annotation of %c1, [-, axis_0]. In the module that is %c1, %c2, %c3.");
  CHECK((best.sites.size() == 3 && best.sites[0].source.line == 7));
  CHECK(best.saves.bytes == found.bytes);
}

TEST_CASE("advice splits a product that devices repeat") {
  const hlo::module program =
      module_of(concat("x = f32[512,512] parameter(0)  ROOT y = f32[512,512] dot(x, x)", matmul));
  const report::explanation found = unwrap(report::explain(program, {}, {}, {}));
  REQUIRE(found.advice.size() == 1);
  CHECK(found.advice[0].content == "Annotate %y with [axis_0, -].");
  CHECK(found.advice[0].saves.flops == found.redundant_flops);
}

TEST_CASE("advice keeps a donated argument and its result alike") {
  const hlo::module program = module_of(R"(x = f32[64,64] parameter(0), sharding={devices=[8,1]<=[8]}
      a = f32[64,64] custom-call(x), custom_call_target="Sharding", sharding={devices=[1,8]<=[8]}
      y = f32[64,64] sine(a), sharding={devices=[8,1]<=[8]}
      ROOT z = f32[64,64] reshape(y), sharding={devices=[8,1]<=[8]})",
                                        ", input_output_alias={ {}: (0, {}) }");
  const report::explanation found = unwrap(report::explain(program, {}, {}, {}));
  REQUIRE(found.advice.size() == 2);
  CHECK(found.advice[1].content.starts_with("Change the annotation of %x and of result 0 from"));
  for (const report::advice& each : found.advice)
    CHECK(each.sites.size() == (each.sites[0].source.name == "a" ? 1 : 3));
}

TEST_CASE("on the corpus, following advice in the text saves what it states") {
  int followed = 0;
  for (const auto& folder : std::filesystem::directory_iterator(TESSERA_TEST_DATA "/corpus")) {
    for (const char* const spelling : {"module.hlo", "module.gspmd.hlo"}) {
      if (!std::filesystem::exists(folder.path() / spelling)) continue;
      CAPTURE((folder.path() / spelling).string());
      const hlo::module program = unwrap(hlo::parse(contents_of(folder.path() / spelling)));
      spmd_options options;
      if (spelling == std::string_view("module.gspmd.hlo")) options.machine = cost::built_in_machine("h100");
      const report::explanation found = unwrap(report::explain(program, options, {}, {.trials = 6}));
      options.devices = found.partitions;
      for (const report::advice& each : found.advice) {
        INFO(each.content);
        const report::summary before = found.sum();
        const report::summary after =
            unwrap(report::explain(unwrap(hlo::parse(hlo::print(follow(program, each)))), options)).sum();
        CHECK(before.seconds.value_or(0) - after.seconds.value_or(0) == each.saves.seconds.value_or(0));
        CHECK(before.bytes - after.bytes == each.saves.bytes);
        CHECK(before.flops - after.flops == each.saves.flops);
        CHECK(before.peak_bytes - after.peak_bytes == each.saves.peak_bytes);
        ++followed;
      }
    }
  }
  CHECK(followed >= 30);
}

}  // namespace
}  // namespace tessera::testing::what_if_test
