// Annotations that say more than where an array lies.

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/spmd/propagate.hpp>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::annotations_test {
namespace {

constexpr std::string_view on_mesh =
    R"(HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["x"=2, "y"=2]>, one = #sdy.mesh<[], device_ids=[0]>}})";
constexpr std::string_view rows_split = "p = f32[8,8] parameter(0), sharding={devices=[4,1]<=[4]}\n";

struct annotated_program {
  std::string program;
  std::string warnings;

  [[nodiscard]] bool has(std::string_view words) const { return program.find(words) != std::string::npos; }
  [[nodiscard]] bool warns(std::string_view words) const { return warnings.find(words) != std::string::npos; }

  /// The line of the first instruction with these words.
  [[nodiscard]] std::string line_of(std::string_view words) const {
    const std::size_t at = program.find(words);
    return at == std::string::npos ? "" : program.substr(at, program.find('\n', at) - at);
  }
};

annotated_program split(std::string_view source) {
  annotated_program made;
  const spmd_options options{.log = {[&](const log_entry& entry) { made.warnings.append(entry.message) += '\n'; }}};
  const hlo::module program = unwrap(partition(unwrap(hlo::parse(source)), options)).program;
  unwrap(hlo::verify(program));
  made.program = hlo::print(program);
  return made;
}

std::string sharding_of(std::string_view name, std::string_view entry) {
  const std::string printed = hlo::print(unwrap(propagate(unwrap(hlo::parse(module_of(entry))))));
  const std::size_t at =
      printed.find("sharding=", printed.find(concat('%', name, " = ").view(), printed.find("ENTRY"))) + 9;
  return printed.substr(at, printed.find('}', at) + 1 - at);
}

}  // namespace

TEST_CASE("propagation keeps off the axes that Shardy calls replicated") {
  const auto tile_with = [](std::string_view barred) {
    return split(concat(on_mesh, R"(
      ENTRY e {
        p = f32[8,8] parameter(0), sharding={devices=[2,2]<=[4]}
        c = f32[8,8] custom-call(p), custom_call_target="Sharding", frontend_attributes={xla.sdy.sharding="#sdy.sharding_per_value<[<@mesh, [{?}, {?}])",
                        barred, R"(>]>"}
        ROOT e = f32[8,8] exponential(c)
      })"))
        .line_of("%e = ")
        .substr(5, 8);
  };
  CHECK(tile_with("") == "f32[4,4]");
  CHECK(tile_with(R"(, replicated={\"y\"})") == "f32[4,8]");
  CHECK(tile_with(R"(, replicated={\"x\"})") == "f32[8,4]");
}

TEST_CASE("Shardy's shardings of tuples stand in the header, perhaps with their meshes") {
  const annotated_program made = split(
      R"(HloModule m, frontend_attributes={xla.sdy.tuple_args_shardings="#sdy.sharding_per_value<[<mesh<[\"x\"=4]>, [{\"x\"}, {}]>, <mesh<[\"x\"=4]>, [{}, {}]>]>", xla.sdy.tuple_results_shardings="#sdy.sharding_per_value<[<mesh<[\"x\"=4]>, [{}, {\"x\"}]>]>"}
    ENTRY e {
      p = (f32[8,8], f32[8,8]) parameter(0)
      a = f32[8,8] get-tuple-element(p), index=0
      ROOT t = (f32[8,8]) tuple(a), sharding={{replicated}}
    })");
  CHECK(made.has("(f32[2,8], f32[8,8]) parameter(0)"));
  CHECK(made.has("(f32[8,2]) tuple("));
}

TEST_CASE("a list of shardings that is repeated on each result gives each its own") {
  constexpr std::string_view listed =
      R"(, frontend_attributes={xla.sdy.sharding="#sdy.sharding_per_value<[<@one, []>, <@one, []>]>"})";
  CHECK(split(concat(on_mesh, "\nENTRY e {\n", rows_split,
                     R"(c = (f32[8], f32[2,2]) custom-call(p), custom_call_target="callback")", listed,
                     "\n ROOT r = f32[2,2] get-tuple-element(c), index=1", listed, "\n}"))
            .has("callback"));
}

TEST_CASE("the members of a shard group get one sharding, even through one that nothing uses") {
  const auto grouped = [](std::string_view kind, std::string_view second) {
    return concat(rows_split, R"(
      q = f32[8,8] parameter(1), sharding=)",
                  second, R"(
      n = f32[8,8] negate(p)
      unused = f32[8,8] custom-call(n), custom_call_target="Sharding", sharding={unknown )",
                  kind, R"( 0}
      ROOT r = f32[8,8] custom-call(q), custom_call_target="Sharding", sharding={unknown )",
                  kind, " 0}");
  };
  for (const std::string_view kind : {"shard_as", "shard_like"})
    CHECK(sharding_of("r", grouped(kind, "{replicated}")) == "{devices=[4,1]<=[4]}");
  const text in_conflict = grouped("shard_as", "{devices=[1,4]<=[4]}");
  CHECK(sharding_of("r", in_conflict) == sharding_of("unused", in_conflict));
  CHECK(split(module_of(grouped("shard_as", "{replicated}"))).has("ROOT %dynamic-slice = f32[2,8]"));
}

TEST_CASE("a member of a shard group keeps what its own annotation binds") {
  const annotated_program made = split(concat(on_mesh, R"(
    ENTRY e {
      p = f32[8,8] parameter(0), sharding={devices=[2,1,2]<=[4] last_tile_dim_replicate}
      q = f32[8,8] parameter(1)
      ROOT c = f32[8,8] custom-call(q), custom_call_target="Sharding", frontend_attributes={xla.sdy.sharding="#sdy.sharding_per_value<[<@mesh, [{}, {\"y\", ?}]>]>"}
      g = () custom-call(p), custom_call_target="xla.sdy.ShardingGroup", frontend_attributes={xla.sdy.sharding_group_id="0"}
      h = () custom-call(c), custom_call_target="xla.sdy.ShardingGroup", frontend_attributes={xla.sdy.sharding_group_id="0"}
    })"));
  CHECK(made.warns("although its shard group is"));
  CHECK(made.line_of("ROOT").find("f32[8,4]") != std::string::npos);
}

TEST_CASE("a shard barrier stops propagation one way, and moves nothing") {
  const auto through = [](std::string_view target) {
    return concat("q = f32[8,8] custom-call(n), custom_call_has_side_effect=true, custom_call_target=\"", target,
                  "\"\n");
  };
  const auto forwards = [&](std::string_view target) {
    return concat(rows_split, "n = f32[8,8] abs(p)\n", through(target), "r = f32[8,8] negate(q)");
  };
  const auto backwards = [&](std::string_view target) {
    return concat("p = f32[8,8] parameter(0)\n n = f32[8,8] abs(p)\n", through(target),
                  "r = f32[8,8] negate(q), sharding={devices=[4,1]<=[4]}");
  };
  CHECK(sharding_of("r", forwards("ShardBarrierFrom")) == "{replicated}");
  CHECK(sharding_of("r", forwards("ShardBarrierTo")) == "{devices=[4,1]<=[4]}");
  CHECK(sharding_of("n", backwards("ShardBarrierFrom")) == "{devices=[4,1]<=[4]}");
  CHECK(sharding_of("n", backwards("ShardBarrierTo")) == "{replicated}");
  CHECK(collectives_for(forwards("ShardBarrierFrom")) == "");
}

TEST_CASE("InspectSharding is answered, and vanishes") {
  const annotated_program made = split(module_of(concat(rows_split, R"(
    n = f32[8,8] negate(p)
    i = f32[8,8] custom-call(n), custom_call_target="InspectSharding", custom_call_has_side_effect=true
    ROOT r = f32[8,8] abs(p))")));
  CHECK(made.warns("f32[8,8] is {devices=[4,1]<=[4]}"));
  CHECK(!made.has("custom-call"));
  CHECK(!made.has("all-gather"));
}

TEST_CASE("a collective has the metadata and the scheduling group of the op that it serves") {
  const annotated_program made = split(module_of(R"(
    x = f32[8,8] parameter(0), sharding={devices=[1,4]<=[4]}
    d = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}, frontend_attributes={_scheduling_group_id="3"}, metadata={op_name="product"}
    t = f32[8,8] transpose(d), dimensions={1,0}, metadata={op_name="turn"}
    e = f32[8,8] exponential(t), metadata={op_name="exp"}
    m = f32[8,8] parameter(2), sharding={devices=[1,4]<=[4]}
    c = f32[8,8] cholesky(m), metadata={op_name="factor"}
    z = f32[] constant(0)
    y = f32[4096] parameter(1), sharding={devices=[4]<=[4]}
    w = f32[4096] reduce-window(y, z), window={size=2 pad=1_0}, to_apply=sum, metadata={op_name="window"}
    ROOT r = tuple(e, c, w))"));
  CHECK(made.line_of("all-reduce(")
            .ends_with(R"(frontend_attributes={_scheduling_group_id="3"}, metadata={op_name="product"})"));
  CHECK(made.line_of("all-gather(").ends_with(R"(metadata={op_name="factor"})"));
  CHECK(made.line_of("collective-permute(").ends_with(R"(metadata={op_name="window"})"));
}

TEST_CASE("an annotation that is neither obeyed nor kept gets a warning") {
  const auto after = [](std::string_view line) { return split(module_of(concat(rows_split, line))); };
  CHECK(after("n = f32[8,8] negate(p), frontend_attributes={mine=\"1\"}").warnings.empty());
  CHECK(after("n = f32[8,8] negate(p), frontend_attributes={xla.sdy.novelty=\"1\"}").warns("xla.sdy.novelty"));
  CHECK(after("n = f32[8,8] copy(p), frontend_attributes={mine=\"1\"}").warns("its attribute mine"));
  CHECK(after("n = f32[7,8] slice(p), slice={[0:7], [0:8]}, frontend_attributes={mine=\"1\"}")
            .warns("its attribute mine"));
  CHECK(after("n = f32[8,8]{1,0:S(5)} copy(p)").warns("memory space"));
  CHECK(after(R"(k = f32[] constant(1)
                 c = f32[] call(k, k), to_apply=sum, frontend_attributes={mine="1"})")
            .warns("its attribute mine"));
  CHECK(after(R"(k = f32[] constant(1)
                 c = f32[] call(k, k), to_apply=sum, is_composite=true, frontend_attributes={composite.name="a.b"})")
            .warnings.empty());
  CHECK(split(concat("HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\nENTRY e {\n", rows_split,
                     "n = f32[8,8] negate(p), sharding={replicated} }"))
            .warns("the alias"));
}

TEST_CASE("the compute type of a call reaches a callee that is too large to inline") {
  text nest("HloModule m\nf0 { a = f32[8,8] parameter(0)  ROOT s = f32[8,8] sine(a) }\n");
  for (int level = 1; level <= 30; ++level) {
    nest << 'f' << level << " { a = f32[8,8] parameter(0)  b = f32[8,8] call(a), to_apply=f" << level - 1
         << "\nROOT c = f32[8,8] call(b), to_apply=f" << level - 1 << " }\n";
  }
  const annotated_program made = split(concat(nest, "ENTRY e { ", rows_split, R"(
            on_device = f32[8,8] call(p), to_apply=f30
            ROOT on_host = f32[8,8] call(on_device), to_apply=f30, frontend_attributes={_xla_compute_type="host"} })"));
  int on_host = 0;
  int on_device = 0;
  for (std::size_t at = 0; (at = made.program.find(" sine(", at + 1)) != std::string::npos;)
    ++(made.program.find("_xla_compute_type", at) < made.program.find('\n', at) ? on_host : on_device);
  CHECK(on_host > 0);
  CHECK(on_device > 0);
}

TEST_CASE("the compute type of an inlined call goes to the ops of that call alone") {
  const annotated_program made = split(concat(R"(HloModule m
    inner { a = f32[8,8] parameter(0)  ROOT s = f32[8,8] sine(a), frontend_attributes={mine="1"} }
    outer { a = f32[8,8] parameter(0)  c = f32[8,8] call(a), to_apply=inner
            ROOT e = f32[8,8] exponential(c), sharding={replicated} }
    ENTRY e { )",
                                              rows_split, R"(
            on_host = f32[8,8] call(p), to_apply=outer, frontend_attributes={_xla_compute_type="host"}
            n = f32[8,8] negate(on_host)
            ROOT on_device = f32[8,8] call(n), to_apply=inner })"));
  CHECK(made.warnings.empty());
  CHECK(made.line_of("sine(%p)").ends_with(R"(mine="1",_xla_compute_type="host"})"));
  CHECK(made.line_of("exponential(").ends_with(R"(frontend_attributes={_xla_compute_type="host"})"));
  for (const char* const other : {"all-gather(", "negate(", "sine(%n)"}) {
    REQUIRE(made.has(other));
    CHECK(made.line_of(other).find("_xla_compute_type") == std::string::npos);
  }
}

}  // namespace tessera::testing::annotations_test
