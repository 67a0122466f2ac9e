// What the rewrites leave of a program. That they keep its results is held on random programs.
#include <string>

#include <tessera/hlo/optimize.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/spmd/adapt.hpp>

#include "programs.hpp"
#include "toy_ir/adapter.hpp"

namespace tessera::testing::rewrite_test {
namespace {

constexpr std::string_view everyone = ", replica_groups={{0,1,2,3}}, use_global_device_ids=true, channel_id=";
constexpr std::string_view own_rows =
    "me = u32[] partition-id() two = u32[] constant(2) zero = u32[] constant(0) "
    "at = u32[] multiply(me, two)\n";

struct rewritten {
  hlo::module program;
  hlo::optimization done;

  /// The entry's opcodes in order.
  [[nodiscard]] std::string opcodes() const {
    std::string all;
    for (const hlo::instruction_id id : program.instructions(program.entry())) {
      all += concat(all.empty() ? "" : " ", program.opcode_of(id)).view();
    }
    return all;
  }

  [[nodiscard]] bool prints(std::string_view part) const {
    const std::string all = hlo::print(program);
    if (all.find(part) == std::string::npos) MESSAGE(all);
    return all.find(part) != std::string::npos;
  }

  [[nodiscard]] std::string_view only_reason() const {
    REQUIRE(done.left_alone.size() == 1);
    return done.left_alone[0].reason.message();
  }
};

template <class... Pieces>
rewritten on_four(const Pieces&... body) {
  hlo::module program = entry_with(concat(own_rows, body...));
  program.header.num_partitions = 4;
  hlo::optimization done = unwrap(hlo::optimize_collectives(program));
  unwrap(hlo::verify(program));
  unwrap(hlo::verify(unwrap(hlo::parse(hlo::print(program)))));
  return {std::move(program), std::move(done)};
}

text slice_of(std::string_view whole, std::string_view name) {
  return concat(name, " = f32[2,3] dynamic-slice(", whole, ", at, zero), dynamic_slice_sizes={2,3}");
}

text sum_of_x() { return concat("x = f32[8,3] parameter(0) all = f32[8,3] all-reduce(x), to_apply=sum", everyone, 7); }
text gather_of(std::string_view name) {
  return concat(" gathered = f32[8,3] all-gather(", name, "), dimensions={0}", everyone, 8, '\n');
}

TEST_CASE("a reduce-scatter keeps the metadata, takes a fresh channel, and leaves no offset behind") {
  const rewritten out = on_four(sum_of_x(), ", metadata={op_name=\"psum\"} t = token[] after-all() ",
                                "r = (f32[], u32[], token[]) recv(t), channel_id=9 ",
                                "d = (f32[], token[]) recv-done(r), channel_id=9 ", slice_of("all", "ROOT mine"));
  CHECK(out.opcodes() == "parameter reduce-scatter after-all recv recv-done");
  CHECK(out.prints("channel_id=10"));
  CHECK(out.prints("op_name=\"psum\""));
  CHECK(out.done.rewritten == match::rewrite_counts{.reduce_scatters = 1});
}

TEST_CASE("an all-reduce of several arrays keeps those that are read whole") {
  const rewritten out =
      on_four("x = f32[8,3] parameter(0) y = f32[5] parameter(1) z = f32[6] parameter(2) ",
              "all = (f32[8,3], f32[5], f32[6]) all-reduce(x, y, z), to_apply=sum", everyone, 1,
              " wrapped = ((f32[8,3], f32[5], f32[6])) tuple(all)",
              " again = (f32[8,3], f32[5], f32[6]) get-tuple-element(wrapped), index=0",
              " a = f32[8,3] get-tuple-element(again), index=0",
              " b = f32[5] get-tuple-element(all), index=1 c = f32[6] get-tuple-element(all), index=2 ",
              slice_of("a", "mine"), " ROOT r = (f32[2,3], f32[5], f32[6]) tuple(mine, b, c)");
  CHECK(out.opcodes() ==
        "parameter parameter parameter all-reduce reduce-scatter get-tuple-element get-tuple-element tuple");
  CHECK(out.prints("(f32[5], f32[6]) all-reduce(%y, %z)"));
}

TEST_CASE("one rewrite may feed the next, or bring it about") {
  CHECK(on_four(sum_of_x(), ' ', slice_of("all", "part"), gather_of("part"), slice_of("gathered", "ROOT mine"))
            .opcodes() == "parameter reduce-scatter");
  CHECK(on_four(sum_of_x(), " gathered = f32[32,3] all-gather(all), dimensions={0}", everyone, 8,
                " eight = u32[] constant(8) far = u32[] multiply(me, eight)",
                " back = f32[8,3] dynamic-slice(gathered, far, zero), dynamic_slice_sizes={8,3} ",
                slice_of("back", "ROOT mine"))
            .opcodes() == "parameter reduce-scatter");
}

TEST_CASE("what replaces a slice has its layout and its sharding") {
  const std::string_view columns_first = "x = f32[2,3]{0,1} parameter(0), sharding={devices=[4,1]<=[4]}";
  const rewritten laid_out = on_four(columns_first, gather_of("x"), slice_of("gathered", "ROOT mine"));
  CHECK(laid_out.prints("f32[2,3] copy(%x)"));
  const rewritten annotated = on_four("x = f32[2,3] parameter(0), sharding={devices=[4,1]<=[4]}", gather_of("x"),
                                      slice_of("gathered", "ROOT mine"), ", sharding={devices=[1,4]<=[4]}");
  CHECK(annotated.prints("parameter(0), sharding={devices=[4,1]<=[4]}"));
  CHECK(annotated.prints("copy(%x), sharding={devices=[1,4]<=[4]}"));
}

TEST_CASE("each candidate that is left alone has its reason") {
  CHECK(on_four(sum_of_x(), ' ', slice_of("all", "mine"), " ROOT r = f32[2,3] negate(mine), control-predecessors={all}")
            .only_reason() == "an op on the way is pinned in place, as by a control dependency");
  CHECK(on_four(sum_of_x(), ' ', slice_of("all", "mine"), " ROOT r = (f32[2,3], f32[8,3]) tuple(mine, all)")
            .only_reason() == "the all-reduce would have to stay for its other uses");
  CHECK(on_four("x = f32[8,3] parameter(0) begun = f32[8,3] all-reduce-start(x), to_apply=sum", everyone, 1,
                " all = f32[8,3] all-reduce-done(begun) ", slice_of("all", "ROOT mine"))
            .only_reason() == "the collective is asynchronous");
  CHECK(on_four("x = f32[2,3] parameter(0)", gather_of("x"), "one = f32[] constant(1) ",
                "wide = f32[9,3] pad(gathered, one), padding=1_0x0_0 ",
                "ROOT all = f32[9,3] dynamic-slice(wide, at, zero), dynamic_slice_sizes={9,3}")
            .only_reason() == "getting the slices would cost no less than the all-gather does");
}

TEST_CASE("a rewrite that saves bytes is not made where it would take longer") {
  const auto rewritten_with = [](const match::rewrite_choice& choice) {
    hlo::module program = entry_with(concat(
        own_rows, "x = f32[2,3] parameter(0)", gather_of("x"), "four = u32[] constant(4) six = u32[] constant(6) ",
        "across = u32[] xor(at, four) mirrored = u32[] xor(at, six) ",
        "a = f32[2,3] dynamic-slice(gathered, across, zero), dynamic_slice_sizes={2,3} ",
        "b = f32[2,3] dynamic-slice(gathered, mirrored, zero), dynamic_slice_sizes={2,3} ROOT r = f32[2,3] add(a, b)"));
    program.header.num_partitions = 4;
    return unwrap(hlo::optimize_collectives(program, {.rewrites = choice})).rewritten.permuted_slices;
  };
  CHECK(rewritten_with({}) == 2);
  // The permutes bring each device two blocks over the network, and the gather only one.
  CHECK(rewritten_with({.links = {{.node_size = 2, .inside = {1e9, 0}, .between = {1e6, 0}}}}) == 0);
  CHECK(rewritten_with({.links = {{.node_size = 4, .inside = {1e9, 0}, .between = {1e6, 0}}}}) == 2);
}

TEST_CASE("counts that the groups contradict are an error") {
  hlo::module program = entry_with(concat(own_rows, sum_of_x(), ' ', slice_of("all", "ROOT mine")));
  CHECK(fails_with(hlo::optimize_collectives(program), "the groups list 4 ids, but the device count is 1"));
}

/// Rows 2 * id of the sum, or of the gathered array, on two workers.
toy::Function toy_slice_of(toy::Kind collective, const std::vector<int>& members) {
  using enum toy::Kind;
  toy::Function function{.workers = 2};
  const auto add = [&](toy::Node node) { return function.schedule.emplace_back(function.create(std::move(node))); };
  toy::Node* const x = function.input({collective == Sum ? 4 : 2});
  toy::Node* const all = add({.kind = collective, .inputs = {x}, .dims = {4}, .axes = {0}, .groups = {members}});
  toy::Node* const id = add({.kind = WorkerId, .scalar = toy::Scalar::Unsigned});
  toy::Node* const at = add({.kind = Add, .inputs = {id, id}, .scalar = toy::Scalar::Unsigned});
  function.outputs = {add({.kind = Slice, .inputs = {all, at}, .dims = {2}})};
  return function;
}

TEST_CASE("the example's IR is rewritten in place, with the ops that it has") {
  toy::Function sum = toy_slice_of(toy::Kind::Sum, {1, 0});
  CHECK(unwrap(match::rewrite_collectives(sum, {.partitions = 2})).rewritten.reduce_scatters == 1);
  REQUIRE(sum.schedule == sum.outputs);
  CHECK(sum.outputs[0]->kind == toy::Kind::SumAndShare);
  CHECK(sum.outputs[0]->groups == id_lists{{0, 1}});
  CHECK(sum.outputs[0]->inputs == sum.inputs);

  toy::Function own = toy_slice_of(toy::Kind::Collect, {0, 1});
  CHECK(unwrap(match::rewrite_collectives(own, {.partitions = 2})).rewritten.own_slices == 1);
  CHECK(own.schedule.empty());
  CHECK(own.outputs == own.inputs);

  toy::Function swapped = toy_slice_of(toy::Kind::Collect, {1, 0});
  const auto report = unwrap(match::rewrite_collectives(swapped, {.partitions = 2}));
  REQUIRE(report.left_alone.size() == 1);
  CHECK(report.left_alone[0].reason.message() == "the IR cannot make collective-permute");
  CHECK(swapped.schedule.size() == 4);
}

TEST_CASE("partitioning ends with the rewrites, which help a manual region") {
  const hlo::module whole = entry_with(
      concat("x = f32[32,3] parameter(0), sharding={devices=[4,1]<=[4]}\n",
             "mine = f32[8,3] custom-call(x), custom_call_target=\"SPMDFullToShardShape\", sharding={manual}\n",
             own_rows, "all = f32[8,3] all-reduce(mine), to_apply=sum", everyone, "1 ", slice_of("all", "part"),
             " ROOT r = f32[8,3] custom-call(part), custom_call_target=\"SPMDShardToFullShape\", "
             "sharding={devices=[4,1]<=[4]}"));
  CHECK(rewritten{unwrap(partition(whole)).program}.opcodes() == "parameter reduce-scatter");
  CHECK(rewritten{unwrap(partition(whole, {.rewrite_collectives = false})).program}.prints("all-reduce"));
}

}  // namespace
}  // namespace tessera::testing::rewrite_test
