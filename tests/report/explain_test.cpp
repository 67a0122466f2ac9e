#include <filesystem>

#include <tessera/exec/cpu/executable.hpp>
#include <tessera/hlo.hpp>
#include <tessera/report.hpp>
#include <tessera/spmd/partition.hpp>

#include "contents.hpp"
#include "cost_model.hpp"
#include "modules.hpp"

namespace tessera::testing::explain_test {
namespace {

using reports::module_of;
using reports::sum;
using names = std::vector<std::string>;

report::explanation on_two_by_four(const hlo::module& program) {
  return unwrap(report::explain(program, {}, unwrap(mesh::make({{"data", 2}, {"model", 4}}))));
}

constexpr std::string_view two_layers = R"(
    x = f32[256,32] parameter(0), sharding={devices=[2,1,4]<=[8] last_tile_dim_replicate}
    up = f32[32,128] parameter(1), sharding={devices=[2,4]<=[8]}
    down = f32[128,32] parameter(2), sharding={devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}
    scaled = f32[32,128] negate(up)
    h = f32[256,128] dot(x, scaled), lhs_contracting_dims={1}, rhs_contracting_dims={0},
        metadata={op_name="f/up source_line=9" source_file="net.py" source_line=12}
    y = f32[256,32] dot(h, down), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT z = f32[256,32] negate(y), sharding={devices=[2,1,4]<=[8] last_tile_dim_replicate})";

TEST_CASE("a gather names the two annotations that disagree, and a sum the op that it finishes") {
  const hlo::module program = module_of(two_layers);
  const report::explanation found = on_two_by_four(program);
  REQUIRE(found.collectives.size() == 2);
  const report::collective& reduce = found.collectives[0];
  CHECK(reduce.code == opcode::all_reduce);
  CHECK(reduce.bytes == 128 * 32 * 4 * 2 * 3 / 4);
  CHECK(reduce.axes == names{"model"});
  CHECK(reduce.source.name == "y");
  CHECK(reduce.cause.starts_with("%y reduces over a split dimension"));

  const report::collective& gather = found.collectives[1];
  CHECK(gather.bytes == 16 * 32 * 4);
  CHECK(gather.axes == names{"data"});
  CHECK(gather.cause ==
        "%h needs %scaled as [-, model], not [data, model]: "
        "the annotations of %up and %x disagree, [data, model] against [data, -].");
  REQUIRE(gather.annotations.size() == 2);
  CHECK(gather.annotations[0].source.name == "up");
  CHECK(gather.annotations[1].source.name == "x");
  CHECK(gather.source.op_name == "f/up source_line=9");
  CHECK(gather.source.file == "net.py");
  CHECK(gather.source.line == 12);

  CHECK(found.bytes == reduce.bytes + gather.bytes);
  REQUIRE(found.totals.size() == 2);
  CHECK((found.totals[1].axes == names{"data"} && found.totals[1].bytes == gather.bytes));
  CHECK(found.redundant_flops == 0.0);
  CHECK(unwrap(report::explain(program)).collectives[0].axes == names{"axis_1"});
  CHECK(fails_with(report::explain(program, {}, unwrap(mesh::make({{"x", 4}}))), "8 partitions"));
}

TEST_CASE("a reshard between two annotations names both") {
  const report::explanation found = on_two_by_four(module_of(R"(
      x = f32[8,8] parameter(0), sharding={devices=[8,1]<=[8]}
      a = f32[8,8] abs(x)
      ROOT y = f32[8,8] custom-call(a), custom_call_target="Sharding", sharding={devices=[1,8]<=[8]})"));
  REQUIRE(found.collectives.size() == 1);
  const report::collective& swap = found.collectives[0];
  CHECK(swap.axes == names{"data", "model"});
  REQUIRE(swap.annotations.size() == 2);
  CHECK((swap.annotations[0].source.name == "x" && swap.annotations[1].source.name == "y"));
}

TEST_CASE("a cause blames no annotation that agrees, and names the array that is meant") {
  const auto first_cause = [](std::string_view entry, std::string_view callees = "") {
    return unwrap(report::explain(module_of(entry, "", callees))).collectives.at(0).cause;
  };
  CHECK(first_cause(R"(x = f32[8,8] parameter(0), sharding={devices=[8,1]<=[8]}
      ROOT y = f32[8,8] cholesky(x), sharding={devices=[8,1]<=[8]})") ==
        "%y works across dimension 0, and needs %x as replicated, not [axis_0, -]; that stems from the annotation of "
        "%x, [axis_0, -].");
  CHECK(first_cause(R"(x = (f32[8,8], f32[8,8]) parameter(0), sharding={{devices=[8,1]<=[8]}, {devices=[1,8]<=[8]}}
      a = f32[8,8] get-tuple-element(x), index=0  b = f32[8,8] get-tuple-element(x), index=1
      ROOT y = f32[8,8] add(a, b), sharding={devices=[8,1]<=[8]})")
            .starts_with("%y needs %x{1} as [axis_0, -], not [-, axis_0]: the annotations of %x{1} and %y"));
  CHECK(first_cause(
            "p = pred[] parameter(0)  x = f32[8,8] parameter(1), sharding={devices=[8,1]<=[8]}"
            "  ROOT y = f32[8,8] conditional(p, x, x), true_computation=on, false_computation=off",
            "on { v = f32[8,8] parameter(0)  ROOT r = f32[8,8] cholesky(v) }  off { ROOT v = f32[8,8] parameter(0) }")
            .starts_with("%r works across dimension 0, and needs %x "));
  CHECK(
      first_cause("x = f32[8] parameter(0), sharding={maximal device=1}  ROOT y = f32[8] abs(x), sharding={replicated}")
          .find("on device 1") != std::string::npos);
}

TEST_CASE("an asynchronous permute counts each operand, and is for the user of its end") {
  const report::explanation found = unwrap(report::explain_partitioned(module_of(R"(
      x = f32[8] parameter(0)
      both = (f32[8], f32[8]) collective-permute(x, x), source_target_pairs={{0,1}}, channel_id=1
      start = (f32[8], f32[8], u32[], u32[]) collective-permute-start(x), source_target_pairs={{0,1}}, channel_id=2
      done = f32[8] collective-permute-done(start)
      ROOT y = f32[8] abs(done))")));
  CHECK(found.bytes == 96);
  CHECK(found.collectives.at(1).cause == "The program itself has the devices pass on %x for %y.");
}

TEST_CASE("the axes are those of a mesh whose devices are shuffled, and frames lead to the user's line") {
  const hlo::module program = unwrap(hlo::parse(concat(
      R"(HloModule m, frontend_attributes={xla.sdy.meshes={grid = #sdy.mesh<["a"=2, "b"=2], device_ids=[3, 0, 1, 2]>}}

FileNames
1 "other.py"
2 "my model.py"

FunctionNames
1 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=3 end_line=4 column=1 end_column=2}
2 {file_name_id=2 function_name_id=1 line=7 end_line=8 column=1 end_column=2}

StackFrames
1 {file_location_id=2 parent_frame_id=1}
)",
      sum, R"(ENTRY e {
  x = f32[4,6] parameter(0), frontend_attributes={xla.sdy.sharding="#sdy.sharding<@grid, [{\"a\"}, {\"b\"}]>"}
  zero = f32[] constant(0)
  ROOT y = f32[4] reduce(x, zero), dimensions={1}, to_apply=sum, metadata={stack_frame_id=1}
})")));
  const report::explanation found = unwrap(report::explain(program));
  REQUIRE(found.collectives.size() == 1);
  CHECK(found.collectives[0].axes == names{"b"});
  CHECK(found.collectives[0].source.file == "my model.py");
  CHECK(found.collectives[0].source.line == 7);
}

constexpr std::string_view all_sum =
    "all-reduce(v), replica_groups={{0,1,2,3,4,5,6,7}}, channel_id=1, use_global_device_ids=true, to_apply=sum";

report::collective in_loop(int start, std::string_view direction, int limit, int step, std::string_view config = "") {
  const text callees =
      concat("test { s = (s32[], f32[8]) parameter(0)  i = s32[] get-tuple-element(s), index=0  n = s32[] constant(",
             limit, ")  ROOT go = pred[] compare(i, n), direction=", direction, " }\n",
             "body { s = (s32[], f32[8]) parameter(0)  i = s32[] get-tuple-element(s), index=0  v = f32[8] "
             "get-tuple-element(s), index=1 ",
             " d = s32[] constant(", step, ")  j = s32[] add(d, i)  w = f32[8] ", all_sum,
             "  ROOT t = (s32[], f32[8]) tuple(j, w) }");
  const text entry = concat("x = f32[8] parameter(0)  i = s32[] constant(", start, ")  s = (s32[], f32[8]) tuple(i, x)",
                            "  ROOT r = (s32[], f32[8]) while(s), condition=test, body=body", config);
  const report::explanation found = unwrap(report::explain_partitioned(module_of(entry, "", callees)));
  return found.collectives.empty() ? report::collective{.runs = 0} : found.collectives[0];
}

TEST_CASE("a collective counts once for each trip") {
  const auto goes_on = [](std::string_view direction, int i, int n) {
    return direction == "NE" ? i != n : (direction[1] == 'E' && i == n) || (direction[0] == 'L' ? i < n : i > n);
  };
  for (const std::string_view direction : {"LT", "LE", "GT", "GE", "NE"}) {
    for (const int limit : {-7, 2, 8, 9}) {
      for (const int step : {-3, 0, 1, 3}) {
        int trips = 0;
        for (int i = 2; trips < 100 && goes_on(direction, i, limit); i += step) ++trips;
        INFO(direction, ' ', limit, " by ", step);
        const report::collective found = in_loop(2, direction, limit, step);
        CHECK(found.runs_are_guessed == (trips == 100));
        CHECK(found.runs == (trips == 100 ? 10 : trips));
        CHECK(found.bytes == 56 * found.runs);
      }
    }
  }
  CHECK(in_loop(0, "LT", 2'000'000'000, 1).bytes == 112'000'000'000);
  CHECK(in_loop(0, "EQ", 0, 1, R"(, backend_config={"known_trip_count":{"n":"1"}})").runs == 1);
  CHECK(in_loop(0, "EQ", 0, 1, R"(, backend_config={"known_trip_count":{"n":"9000000000000000000"}})").bytes ==
        INT64_MAX);
}

TEST_CASE("of a conditional only the dearest branch is in the totals") {
  const text branches =
      concat("small { v = f32[8] parameter(0)  ROOT w = f32[8] ", all_sum, " }\n",
             "large { v = f32[64] parameter(0)  w = f32[64] ", all_sum, "  ROOT s = f32[8] slice(w), slice={[0:8]} }");
  const report::explanation found = unwrap(report::explain_partitioned(module_of(R"(
      p = pred[] parameter(0)  x = f32[8] parameter(1)  y = f32[64] parameter(2)
      ROOT r = f32[8] conditional(p, x, y), true_computation=small, false_computation=large)",
                                                                                 "", branches)));
  REQUIRE(found.collectives.size() == 2);
  CHECK(found.bytes == 448);
  CHECK(found.collectives[0].cause == "The program itself has the devices combine their parts of %v for %s.");
  CHECK_FALSE(found.collectives[1].is_counted);
  CHECK_FALSE(found.redundant_flops.has_value());
}

TEST_CASE("a product that devices repeat is redundant, and one in a manual region is not") {
  const auto product_of = [](std::string_view how) {
    return on_two_by_four(module_of(
        concat("x = f32[8,4] parameter(0), sharding=", how,
               "  w = f32[4,4] parameter(1), sharding=", how == "{manual}" ? how : "{replicated}",
               "  ROOT y = f32[8,4] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, sharding=", how)));
  };
  const report::explanation halves = product_of("{devices=[2,1,4]<=[8] last_tile_dim_replicate}");
  CHECK(halves.flops == 128);
  CHECK(halves.redundant_flops == 96.0);
  CHECK(halves.redundant.at(0).source.name == "y");
  CHECK(product_of("{manual}").redundant_flops == 0.0);
}

TEST_CASE("a result takes the memory of its donor, unless that is still read") {
  const auto memory_of = [](std::string_view work, std::string_view header) {
    return *on_two_by_four(module_of(concat("x = f32[64,64] parameter(0)  ROOT y = f32[64,64] ", work), header)).memory;
  };
  constexpr std::int64_t size = 16384;
  constexpr std::string_view donated = ", buffer_donor={ (0, {}) }";
  CHECK(memory_of("negate(x)", "").peak_bytes == 2 * size);
  const report::memory_use in_place = memory_of("negate(x)", donated);
  CHECK(in_place.peak_bytes == size);
  CHECK((in_place.buffers.at(0).is_donated && in_place.buffers.at(0).source.name == "x"));
  CHECK(memory_of("dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}", donated).peak_bytes == 2 * size);
  CHECK(memory_of("transpose(x), dimensions={1,0}", donated).peak_bytes == 2 * size);
}

TEST_CASE("an op that no executor knows is listed as not counted") {
  const report::explanation found = unwrap(report::explain_partitioned(
      module_of(concat("x = f32[8] parameter(0)  v = f32[8] frobnicate(x)  ROOT w = f32[8] ", all_sum))));
  CHECK(found.bytes == 56);
  CHECK(found.memory.value().peak_bytes == 64);
  CHECK(found.memory.value().cpu_executor_bytes == 0);
  CHECK(found.uncounted.at(0).name == "frobnicate");
}

TEST_CASE("a source is the innermost frame outside the installed packages") {
  const hlo::module program = unwrap(hlo::parse(R"(HloModule m

FileNames
1 "train.py"
2 "/env/site-packages/flax/linen/linear.py"

FunctionNames
1 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=3}
2 {file_name_id=1 function_name_id=1 line=7}
3 {file_name_id=2 function_name_id=1 line=250}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}
3 {file_location_id=3 parent_frame_id=3}
4 {file_location_id=3 parent_frame_id=1}

ENTRY e {
  x = f32[4] parameter(0)
  y = f32[4] frobnicate(x), metadata={stack_frame_id=3}
  ROOT z = f32[4] frobnicate(y), metadata={stack_frame_id=4}
})"));
  const report::explanation found = unwrap(report::explain_partitioned(program));
  CHECK((found.uncounted.at(0).source.file == "train.py" && found.uncounted.at(0).source.line == 7));
  CHECK(found.uncounted.at(1).source.line == 250);
}

TEST_CASE("a limit on gathers names the op, the array and the size") {
  const hlo::module program = module_of(two_layers);
  unwrap(partition(program, {.max_replicated_bytes = 4096}));
  CHECK(fails_with(partition(program, {.max_replicated_bytes = 4095}), "%h: resharding %scaled f32[32,128]"));
  CHECK(fails_with(report::explain(program, {.max_replicated_bytes = 0}), "gathers 4096 bytes"));
}

TEST_CASE("the limit counts an array that leaves its device, but neither padding nor a gather that is rewritten") {
  const auto within = [](std::string_view entry, std::int64_t limit) {
    return partition(module_of(entry), {.max_replicated_bytes = limit}).has_value();
  };
  CHECK_FALSE(within(
      "x = f32[8] parameter(0), sharding={maximal device=1}  ROOT y = f32[8] abs(x), sharding={replicated}", 31));
  CHECK(within("x = f32[9] parameter(0), sharding={devices=[8]<=[8]}  ROOT y = f32[9] abs(x), sharding={replicated}",
               36));
  CHECK(within(R"(x = f32[8] parameter(0), sharding={devices=[8]<=[8]}  c = f32[8] copy(x), sharding={replicated}
                  ROOT y = f32[8] copy(c), sharding={devices=[8]<=[8]})",
               0));
}

TEST_CASE("on the corpus the report agrees with a naive model and with the executor, and has every cause") {
  int checked = 0;
  for (const auto& folder : std::filesystem::directory_iterator(TESSERA_TEST_DATA "/corpus")) {
    if (!folder.is_directory()) continue;
    CAPTURE(folder.path().string());
    const std::string source = contents_of(folder.path() / "module.hlo");
    const hlo::module whole = unwrap(hlo::parse(source));
    const report::explanation found = unwrap(report::explain(whole));
    const hlo::module split = unwrap(partition(whole)).program;
    const program_cost expected = cost_model(split).total();
    CHECK(found.bytes == expected.bytes);
    CHECK(found.flops == static_cast<double>(expected.flops));
    CHECK(unwrap(report::explain_partitioned(split)).bytes == found.bytes);
    CHECK(std::ranges::is_sorted(found.collectives, std::greater(), &report::collective::bytes));
    for (const report::collective& each : found.collectives) {
      INFO(each.cause);
      CHECK((!each.axes.empty() && each.source.place.known() && each.cause.find('%') != std::string::npos));
    }

    REQUIRE(found.memory.has_value());
    std::int64_t held = 0;
    for (const report::held_buffer& each : found.memory->buffers) held += each.bytes;
    CHECK(held == found.memory->peak_bytes);
    CHECK(held == std::ranges::max(found.memory->over_time));
    const cpu::executable compiled =
        unwrap(cpu::compile(split, {.replicas = found.replicas, .partitions = found.partitions}));
    CHECK(found.memory->cpu_executor_bytes == compiled.peak_bytes());
    ++checked;
  }
  CHECK(checked >= 35);
}

}  // namespace
}  // namespace tessera::testing::explain_test
