// Ops that are rewritten into others: what they exchange, and what is refused.
#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/spmd/propagate.hpp>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::expanded_test {
namespace {

std::string scan_of(std::string_view combine, std::string_view tiles) {
  return std::string(concat(R"(HloModule scan
    step {
      x = f32[6] parameter(0)  carry = f32[6] parameter(1)  next = f32[6] )",
                            combine, R"((x, carry)
      ROOT both = (f32[6], f32[6]) tuple(next, next)
    }
    ENTRY e {
      x = f32[40,6] parameter(0), sharding={devices=)",
                            tiles, R"(}
      zero = f32[] constant(0)  first = f32[6] broadcast(zero), dimensions={}
      both = (f32[40,6], f32[6]) scan(x, first), dimensions={0}, num_carries=1, is_associative=true, to_apply=step
      ROOT y = f32[40,6] get-tuple-element(both), index=0
    })")
                         .view());
}

TEST_CASE("a scan keeps its other dimensions split, and a running total exchanges only totals") {
  CHECK(collectives_of(unwrap(partition_and_check(scan_of("subtract", "[1,2]<=[2]")))).empty());
  CHECK(collectives_of(unwrap(partition_and_check(scan_of("add", "[2,1]<=[2]")))) == "all-gather f32[2,6]");
  CHECK(collectives_of(unwrap(partition_and_check(scan_of("subtract", "[2,1]<=[2]")))) == "all-to-all f32[20,6]");
}

TEST_CASE("propagation annotates the module as it was written") {
  const hlo::module annotated = unwrap(propagate(unwrap(hlo::parse(scan_of("subtract", "[1,2]<=[2]")))));
  unwrap(hlo::verify(annotated));
  const hlo::instruction_id scan = annotated.operands(annotated.root(annotated.entry()))[0];
  REQUIRE(annotated.opcode_of(scan) == opcode::scan);
  CHECK(concat(*annotated.sharding_of(scan)) == "{{devices=[1,2]<=[2]}, {devices=[2]<=[2]}}");
  CHECK(collectives_of(unwrap(partition_and_check(hlo::print(annotated)))).empty());
}

TEST_CASE("a dynamic dimension stays split") {
  const std::string_view start = R"(
    whole = f32[8,4,6] parameter(0), sharding={devices=[2,1,2]<=[4]}
    size = s32[] parameter(1)  zero = f32[] constant(0)
  )";
  CHECK(collectives_for(concat(start, R"(x = f32[<=8,4,6] set-dimension-size(whole, size), dimensions={0}
    ROOT y = f32[4,6] reduce(x, zero), dimensions={0}, to_apply=sum)")) == "all-reduce f32[4,3]");
  CHECK(collectives_for(concat(start, R"(x = f32[<=8,4,6] set-dimension-size(whole, size), dimensions={0}
    ROOT y = f32[<=32,6] reshape(x))"))
            .empty());
  CHECK(collectives_for(concat(start, R"(x = f32[8,<=4,6] set-dimension-size(whole, size), dimensions={1}
    ROOT y = f32[8,<=4,6] reverse(x), dimensions={1})"))
            .empty());
}

TEST_CASE("a dynamic size passes through annotations and an all-reduce of several arrays") {
  const std::string_view start = R"(whole = s32[4] constant({1, 2, 3, 4})
    x = s32[<=4] set-dimension-size(whole, s32[] constant(3)), dimensions={0}
  )";
  for (const std::string_view passing : {
           R"(y = s32[<=4] custom-call(x), custom_call_target="xla.sdy.PropagationBarrier",
                frontend_attributes={xla.sdy.allowed_direction="0"})",
           R"(none = () custom-call(x), custom_call_target="xla.sdy.ShardingGroup",
                frontend_attributes={xla.sdy.sharding_group_id="0"}  y = s32[<=4] copy(x))",
           R"(both = (s32[4], s32[<=4]) all-reduce(whole, x), replica_groups={},
                to_apply={ c = add(s32[] parameter(0), s32[] parameter(1)) }
              y = s32[<=4] get-tuple-element(both), index=1)"}) {
    const text entry = concat(start, passing, "  ROOT z = s32[<=4] reverse(y), dimensions={0}");
    const hlo::module expected = unwrap(hlo::parse(module_of("ROOT z = s32[4] constant({3, 2, 1, 0})")));
    unwrap(compare_runs(expected, unwrap(partition_and_check(module_of(entry), {.devices = 2})), 2));
  }
}

TEST_CASE("a pred is regrouped as a byte, which is what XLA's bitcast-convert needs") {
  const hlo::module split = unwrap(partition_and_check(module_of(R"(x = pred[4] constant({true, false, true, true})
    words = u16[2] bitcast(x)  again = pred[2,2] bitcast(words)  ROOT both = tuple(words, again))"),
                                                       {.devices = 2}));
  const hlo::module expected = unwrap(hlo::parse(
      module_of("ROOT both = tuple(u16[2] constant({1, 257}), pred[2,2] constant({{true, false}, {true, true}}))")));
  unwrap(compare_runs(expected, split, 2));
  for (const hlo::instruction_id id : hlo::all_instructions(split)) {
    if (split.opcode_of(id) != opcode::bitcast_convert) continue;
    CHECK(split.shape_of(id).type != element_type::pred);
    CHECK(split.shape_of(split.operands(id)[0]).type != element_type::pred);
  }
}

TEST_CASE("nothing is exchanged for an empty array") {
  for (const std::string_view op :
       {"negate(x)", "reverse(x), dimensions={0}", "pad(x, zero), padding=3_1_1x0_0", "slice(x), slice={[3:13], [0:0]}",
        "concatenate(x, x), dimensions={0}", "f32[0,5] reshape(x)",
        "reduce-window(x, zero), window={size=3x1 pad=1_1x0_0}, to_apply=sum",
        "dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}"}) {
    CHECK(collectives_for(concat("x = f32[13,0] parameter(0), sharding={devices=[4,1]<=[4]}  zero = f32[] constant(0)",
                                 "  ROOT y = ", op, ", sharding={devices=[2,2]0,3,1,2}"))
              .empty());
  }
}

TEST_CASE("a bitcast between widths and an asynchronous op keep their tiles") {
  CHECK(collectives_for(R"(x = s32[8,4] parameter(0), sharding={devices=[2,2]<=[4]}
    halves = s16[8,8] bitcast(x)  ROOT y = s64[8,2] bitcast(halves))")
            .empty());
  CHECK(collectives_for(R"(x = f32[8,6] parameter(0), sharding={devices=[1,2]<=[2]}
    started = ((f32[8,6]), f32[8,6]) reduce-scatter-start(x), replica_groups={{0}}, dimensions={0}, to_apply=sum
    ROOT y = f32[8,6] reduce-scatter-done(started))") == "reduce-scatter f32[8,3]");
}

TEST_CASE("what has no static form is refused by name") {
  const auto refuses = [](std::string_view rest, std::string_view words) {
    const text entry = concat(R"(whole = f32[4,4] parameter(0)  size = s32[] parameter(1)
      x = f32[4,<=4] set-dimension-size(whole, size), dimensions={1}  )",
                              rest);
    return fails_with(partition(unwrap(hlo::parse(module_of(entry)))), words, error_kind::unsupported);
  };
  CHECK(refuses("y = f32[<=2] parameter(2)", "%y: the parameter has the dynamic shape f32[<=2]"));
  CHECK(refuses("y = f32[4,<=4] cholesky(x)", "%y: cholesky is not supported where dimension 1 of operand 0"));
  CHECK(refuses("y = (f32[4,2], s32[4,2]) topk(x), k=2", "topk is not supported"));
  CHECK(refuses("y = f32[4,<=4] collective-permute(x), source_target_pairs={}", "collective-permute is not supported"));
  CHECK(refuses("y = f32[<=2,<=8] reshape(x)", "do not follow"));
  CHECK(refuses("y = f32[16] reshape(x)", "do not follow"));
  CHECK(refuses("y = f32[<=2] custom-call(), custom_call_target=\"t\"", "gives the dynamic shape"));
}

}  // namespace
}  // namespace tessera::testing::expanded_test
