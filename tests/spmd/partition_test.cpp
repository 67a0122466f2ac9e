#include <tessera/hlo/builder.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/spmd/partition.hpp>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::partition_test {

TEST_CASE("a split contraction ends in an all-reduce, or a reduce-scatter if its user is split") {
  const std::string product = R"(
    x = f32[8,64] parameter(0), sharding={devices=[1,4]<=[4]}
    w = f32[64,12] parameter(1), sharding={devices=[4,1]<=[4]}
    y = f32[8,12] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT z = f32[8,12] abs(y))";
  CHECK(collectives_for(product) == "all-reduce f32[8,12]");
  CHECK(collectives_for(product + ", sharding={devices=[1,4]<=[4]}") == "reduce-scatter f32[8,3]");
}

TEST_CASE("with reassociate, partial sums are added up before they are sent") {
  CHECK(collectives_for(R"(
    x = f32[8,64] parameter(0), sharding={devices=[1,4]<=[4]}
    w = f32[64,8] parameter(1), sharding={devices=[4,1]<=[4]}
    a = f32[8,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    b = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    t = f32[8,8] transpose(b), dimensions={1,0}
    d = f32[8,8] subtract(a, t)
    zero = f32[] constant(0)
    ROOT r = f32[8] reduce(d, zero), dimensions={0}, to_apply=sum)",
                        {.reassociate = true}) == "all-reduce f32[8]");
}

TEST_CASE("a partial sum is finished before anything that is not linear") {
  CHECK(collectives_for(R"(
    x = f32[8,64] parameter(0), sharding={devices=[1,4]<=[4]}
    a = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    low = f32[] constant(-inf)
    ROOT r = f32[8] reduce(a, low), dimensions={0}, to_apply=max)") == "reduce-scatter f32[8,2], all-gather f32[8]");
}

TEST_CASE("a reduce takes in its initial value once") {
  CHECK(collectives_for(R"(
    x = f32[8,12] parameter(0), sharding={devices=[2,3]<=[6]}
    start = f32[] constant(5)
    ROOT r = f32[] reduce(x, start), dimensions={0,1}, to_apply=sum)") == "all-reduce f32[]");
}

TEST_CASE("padding stays out of sums and maxima") {
  CHECK(collectives_for(R"(
    x = f32[3,7] parameter(0), sharding={devices=[1,4]<=[4]}
    low = f32[] constant(-inf)
    m = f32[3] reduce(x, low), dimensions={1}, to_apply=max
    d = f32[3,3] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    ROOT r = (f32[3], f32[3,3]) tuple(m, d))") == "all-reduce f32[3], all-reduce f32[3,3]");
}

TEST_CASE("small all-reduces with the same groups become one, unless one needs the other") {
  const std::string source = module_of(R"(
    x = f32[8,4] parameter(0), sharding={devices=[4,1]<=[4]}
    zero = f32[] constant(0)
    columns = f32[4] reduce(x, zero), dimensions={0}, to_apply=sum
    size = f32[4] abs(columns)
    all = f32[] reduce(x, zero), dimensions={0,1}, to_apply=sum
    spread = f32[8,4] broadcast(size), dimensions={1}
    centred = f32[8,4] subtract(x, spread)
    later = f32[] reduce(centred, zero), dimensions={0,1}, to_apply=sum
    ROOT r = (f32[], f32[]) tuple(all, later))");
  const auto count_with = [&](const spmd_options& options) {
    const hlo::module split = unwrap(partition_and_check(source, options));
    return std::ranges::count(split.instructions(split.entry()), opcode::all_reduce,
                              [&](auto id) { return split.opcode_of(id); });
  };
  CHECK(count_with({}) == 2);
  CHECK(count_with({.max_combined_bytes = 0}) == 3);
}

TEST_CASE("a builder's all-reduces among replicas have no names, and still are not combined") {
  hlo::builder b;
  const auto total = [&](std::int64_t size) {
    const std::vector sum{b.combiner(opcode::add, element_type::f32)};
    return b.make(all_reduce_op{}, {b.parameter(array_shape(element_type::f32, {size}))}, {.callees = sum});
  };
  const auto root = b.make(opcode::tuple, {total(2), total(3)});
  const hlo::module split = unwrap(partition(unwrap(std::move(b).finish(root)), {.devices = 2, .replicas = 2})).program;
  CHECK(std::ranges::count(split.instructions(split.entry()), opcode::all_reduce,
                           [&](auto id) { return split.opcode_of(id); }) == 2);
}

TEST_CASE("a weight is gathered once for all its products") {
  CHECK(collectives_for(R"(
    x = f32[64,8] parameter(0), sharding={devices=[4,1]<=[4]}
    w = f32[8,8] parameter(1), sharding={devices=[4,1]<=[4]}
    a = f32[64,8] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT b = f32[64,8] dot(a, w), lhs_contracting_dims={1}, rhs_contracting_dims={1})") == "all-gather f32[8,8]");
}

TEST_CASE("constants, iotas and what is made of them are never sent") {
  CHECK(collectives_for(R"(
    x = f32[4,8] parameter(0), sharding={devices=[4,1]<=[4]}
    y = f32[4,8] parameter(1), sharding={devices=[1,4]<=[4]}
    i = f32[4,8] iota(), iota_dimension=1
    c = f32[4] constant({1, 2, 3, 4})
    b = f32[4,8] broadcast(c), dimensions={0}
    shared = f32[4,8] multiply(i, b)
    p = f32[4,8] add(x, shared)
    q = f32[4,8] add(y, shared)
    ROOT r = (f32[4,8], f32[4,8]) tuple(p, q))")
            .empty());
}

TEST_CASE("the operand of a broadcast is resharded, not its result") {
  CHECK(collectives_for(R"(
    x = f32[16,8] parameter(0), sharding={devices=[4,1]<=[4]}
    bias = f32[8] parameter(1), sharding={devices=[4]<=[4]}
    b = f32[16,8] broadcast(bias), dimensions={1}
    ROOT r = f32[16,8] add(x, b))") == "all-gather f32[8]");
}

TEST_CASE("a reshape that splits and merges tiled dimensions is local") {
  CHECK(collectives_for(R"(
    x = f32[24,5] parameter(0), sharding={devices=[6,1]<=[6]}
    y = f32[2,12,5] reshape(x)
    ROOT z = f32[2,60] reshape(y), sharding={devices=[2,3]<=[6]})")
            .empty());
}

TEST_CASE("a constraint is honoured even where skipping it would be cheaper") {
  CHECK(collectives_for(R"(
    x = f32[8] parameter(0)
    c = f32[8] custom-call(x), custom_call_target="Sharding", sharding={devices=[4]<=[4]}
    ROOT r = f32[8] negate(c), sharding={replicated})") == "all-gather f32[8]");
}

TEST_CASE("parameters and results may be nested tuples, and keep their shardings") {
  const hlo::module split = unwrap(partition_and_check(module_of(R"(
    p = (f32[8], (f32[4,4], f32[])) parameter(0), sharding={{devices=[2]<=[2]}, {devices=[1,2]<=[2]}, {replicated}}
    inner = (f32[4,4], f32[]) get-tuple-element(p), index=1
    first = f32[8] get-tuple-element(p), index=0
    ROOT r = ((f32[4,4], f32[]), f32[8]) tuple(inner, first), sharding={{unknown}, {replicated}, {replicated}})")));
  const hlo::instruction_id root = split.root(split.entry());
  CHECK(concat(split.shape_of(root)) == "((f32[4,2], f32[]), f32[8])");
  CHECK(concat(*split.sharding_of(root)) == "{{devices=[1,2]<=[2]}, {replicated}, {replicated}}");
}

TEST_CASE("the header has tile shapes, and only the aliases that still hold") {
  const std::string printed = hlo::print(unwrap(partition_and_check(R"(
    HloModule m, input_output_alias={ {0}: (0, {}, may-alias), {1}: (1, {}, may-alias) }, entry_computation_layout={(f32[8,2]{0,1}, f32[8]{0})->(f32[8,2]{0,1}, f32[8]{0})}
    ENTRY e {
      a = f32[8,2]{0,1} parameter(0), sharding={devices=[2,1]<=[2]}
      b = f32[8]{0} parameter(1), sharding={devices=[2]<=[2]}
      ROOT r = (f32[8,2]{0,1}, f32[8]{0}) tuple(a, b), sharding={{devices=[2,1]<=[2]}, {replicated}}
    })")));
  CAPTURE(printed);
  CHECK(printed.find("input_output_alias={ {0}: (0, {}, may-alias) }") != std::string::npos);
  CHECK(printed.find("{(f32[4,2]{0,1}, f32[4]{0})->(f32[4,2]{0,1}, f32[8]{0})}") != std::string::npos);
}

TEST_CASE("a result that is a parameter's tile under another sharding leaves the parameter its own") {
  CHECK(collectives_for(R"(
    x = f32[4,1] parameter(0), sharding={devices=[4,1]<=[4]}
    ROOT y = f32[1,4] reshape(x))")
            .empty());
}

TEST_CASE("an empty tuple among the results has no sharding of its own") {
  CHECK(collectives_for(R"(
    x = f32[4] parameter(0), sharding={devices=[4]<=[4]}
    nothing = () tuple()
    ROOT y = ((), f32[4]) tuple(nothing, x))")
            .empty());
}

TEST_CASE("a free result takes the sharding of the parameter that it must reuse") {
  const auto attempt = [](std::string_view annotation) {
    return partition_and_check(concat(R"(HloModule m, input_output_alias={ {}: (1, {}, must-alias) }
      ENTRY e {
        a = f32[8] parameter(0), sharding={devices=[2]<=[2]}
        b = f32[8] parameter(1)
        ROOT r = f32[8] add(a, b))",
                                      annotation, '}'));
  };
  CHECK(collectives_of(unwrap(attempt(""))) == "all-gather f32[8]");
  CHECK(fails_with(attempt(", sharding={devices=[2]<=[2]}"), "joins tiles of different sizes"));
}

TEST_CASE("a mesh of shuffled devices costs what any other does") {
  CHECK(collectives_for(R"(
    x = f32[8,4] parameter(0), sharding={devices=[2,1,3]0,3,5,1,2,4 last_tile_dim_replicate}
    w = f32[4,6] parameter(1), sharding={devices=[1,3,2]3,4,0,2,1,5 last_tile_dim_replicate}
    ROOT y = f32[8,6] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0})")
            .empty());
}

TEST_CASE("a long chain of ops on a constant does not exhaust the stack") {
  text source("v0 = f32[4] iota(), iota_dimension=0");
  const int depth = 30000;
  for (int level = 1; level <= depth; ++level) source << "\nv" << level << " = f32[4] negate(v" << level - 1 << ')';
  source << ", sharding={devices=[2]<=[2]}";
  CHECK(unwrap(partition(unwrap(hlo::parse(module_of(source))))).program.instruction_count() >= depth);
}

TEST_CASE("what cannot be partitioned is named") {
  const auto attempt = [](std::string_view entry, const spmd_options& options = {}) {
    return partition(unwrap(hlo::parse(module_of(entry))), options);
  };
  CHECK(fails_with(attempt("x = f32[8] parameter(0), sharding={devices=[4]<=[4]}", {.devices = 8}), "names 4 devices"));
  CHECK(fails_with(attempt("x = f32[8] parameter(0)", {.devices = 0}), "at least one device"));
  CHECK(fails_with(attempt("x = f32[8] parameter(0)\n y = f32[4] negate(x)"), "f32[4]"));
  CHECK(
      fails_with(attempt("x = f32[8] parameter(0)\n y = f32[8] frobnicate(x)"), "frobnicate", error_kind::unsupported));
}

TEST_CASE("a rule from outside is checked") {
  const hlo::module program = unwrap(hlo::parse(module_of(R"(
    x = f32[8] parameter(0), sharding={devices=[4]<=[4]}
    y = f32[8] custom-call(x), custom_call_target="mine")")));
  const auto attempt = [&](const sharding_rule& rule) {
    spmd_options options;
    options.rules.add("mine", [&](const custom_call_site&) { return rule; });
    return partition(program, options);
  };
  CHECK(fails_with(attempt(sharding_rule().add_parallel(8, {operand_dim(1, 0)})), "does not exist"));
  CHECK(fails_with(attempt(sharding_rule().add_parallel(4, {operand_dim(0, 0)})), "has size 8"));
  CHECK(fails_with(attempt(sharding_rule().add_reduced(8, {result_dim(0, 0)}, opcode::add)), "is reduced"));
  CHECK(fails_with(attempt(sharding_rule().add_reduced(8, {operand_dim(0, 0)}, opcode::divide)), "cannot combine"));
}

}  // namespace tessera::testing::partition_test
