// The forecast of time, on a machine where a product of 8 x 8 arrays takes 1 s, and to pass one on takes 1 s.
#include <cmath>
#include <random>

#include <tessera/cost.hpp>

#include "modules.hpp"

namespace tessera::testing::time_test {
namespace {

using namespace reports;
using doctest::Approx;

cost::machine round_machine() {
  return {"round", {{"f32", 1024, 2048}}, {}, 1e15, {.node_size = 8, .inside = {256, 0}, .between = {256, 0}}};
}

report::explanation explained(std::string_view entry, std::string_view callees = "",
                              const cost::machine& cluster = round_machine()) {
  return unwrap(report::explain_partitioned(
      module_of(concat("x = f32[8,8] parameter(0)  w = f32[8,8] parameter(1)\n", entry), "", callees), {}, cluster));
}

text product(std::string_view name, std::string_view left, std::string_view right) {
  return concat(name, " = f32[8,8] dot(", left, ", ", right, ')', matmul);
}

text passed(std::string_view name, std::string_view operand) {
  return concat(name, " = f32[8,8] collective-permute(", operand, "), channel_id=1, source_target_pairs={{0,1}}\n");
}

TEST_CASE("a collective between two products is exposed, and one that fetches weights is hidden") {
  const report::explanation between =
      explained(concat(product("a", "x", "w"), passed("b", "a"), product("c", "b", "w")));
  CHECK(between.time->seconds == Approx(3));
  CHECK(between.collectives.at(0).exposed_seconds == Approx(1));
  CHECK(between.time->share_of_peak == Approx(1.0 / 3));

  const text ahead =
      concat(product("a", "x", "x"), "n = f32[8,8] negate(w)  ", passed("b", "n"), product("c", "a", "b"));
  CHECK(explained(ahead).time->seconds == Approx(2));
  CHECK(explained(ahead).time->serial_seconds() == Approx(3));
  CHECK(explained(ahead).totals.at(0).exposed_seconds == Approx(0));
  cost::machine serial = round_machine();
  serial.overlaps = false;
  CHECK(explained(ahead, "", serial).time->seconds == Approx(3));
}

TEST_CASE("a loop fetches for one trip during the one before") {
  constexpr std::string_view state = "(s32[], f32[8,8], f32[8,8])";
  const auto looping = [&](std::string_view work) {
    return *explained(
                concat("zero = s32[] constant(0)  s = ", state, " tuple(zero, x, w)  ROOT r = ", state,
                       " while(s), condition=test, body=body"),
                concat(counting_to(10, state), body_of(state), "x = f32[8,8] get-tuple-element(s), index=1  ",
                       "w = f32[8,8] get-tuple-element(s), index=2\n", work, "ROOT t = ", state, " tuple(j, y, w) }"))
                .time;
  };
  const report::step_time fetching = looping(concat(passed("v", "w"), product("y", "x", "v")));
  CHECK(fetching.seconds == Approx(11));
  REQUIRE(fetching.timelines.size() == 2);
  CHECK((fetching.timelines[1].loop.name == "r" && fetching.timelines[1].trips == 10));
  CHECK(looping(concat(passed("v", "x"), product("y", "v", "w"))).seconds == Approx(20));
}

TEST_CASE("the forecast lies between the busiest lane and the sum, and its parts add up") {
  std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): the test must repeat.
  for (int round = 0; round < 200; ++round) {
    text entry("v0 = f32[8,8] copy(x)\n");
    const auto any_before = [&](int count) { return concat('v', random() % static_cast<unsigned>(count)); };
    for (int next = 1; next < 20; ++next) {
      const text name = concat('v', next);
      entry << (random() % 2 == 0 ? passed(name, any_before(next)) : product(name, any_before(next), "w"));
    }
    INFO(entry.view());
    const report::step_time time = *explained(entry).time;
    CHECK(time.seconds >= std::max(time.products, time.collectives) - 1e-6);
    CHECK(time.seconds <= time.serial_seconds() + 1e-6);
    CHECK(time.seconds == Approx(time.products + time.memory + time.exposed_collectives));
    CHECK(time.products + time.collectives == Approx(19));
  }
}

TEST_CASE("a product runs at the rate of its wider operand and its precision, and a missing rate is said") {
  const auto of_product = [](std::string_view left, std::string_view right, std::string_view more = "") {
    return unwrap(report::explain_partitioned(
        module_of(concat("x = ", left, "[8192,8192] parameter(0)  y = ", right, "[8192,8192] parameter(1)  z = ", right,
                         "[8192,8192] dot(x, y)", more, matmul)),
        {}, cost::built_in_machine("h100")));
  };
  CHECK(of_product("s8", "bf16").time->seconds == of_product("bf16", "bf16").time->seconds);
  CHECK(of_product("f32", "f32", ", operand_precision={highest,highest}").time->seconds >
        7 * of_product("f32", "f32").time->seconds);
  CHECK(of_product("f64", "f64").assumptions.empty());
  CHECK(of_product("s32", "s32").assumptions.at(0).content.starts_with("The machine has no rate for s32"));
}

TEST_CASE("a guess at a loop's trips is an assumption, though the loop has no collective") {
  const report::explanation found = explained(
      "ROOT r = f32[8,8] while(x), condition=test, body=body",
      concat("test { v = f32[8,8] parameter(0)  ROOT go = pred[] constant(true) }  body { v = f32[8,8] parameter(0)  ",
             product("y", "v", "v"), '}'));
  CHECK(found.assumptions.at(0).source.name == "r");
  CHECK(found.sum().unknowns == 1);
}

double flops_of(std::string_view call) {
  const report::explanation found = unwrap(report::explain_partitioned(module_of(concat(
      "q = bf16[2,128,4,64] parameter(0)  k = bf16[2,128,2,64] parameter(1)  stats = f32[2,4,128] parameter(2)  ",
      "none = bf16[0] parameter(3)  ROOT y = ", call))));
  CHECK(found.uncounted.empty() == (found.flops > 0));
  return found.flops;
}

TEST_CASE("attention counts as its products would, and a kernel as its own estimate") {
  constexpr double forward = 2 * (2.0 * 2 * 4 * 128 * 128 * 64);
  const auto cudnn = [](std::string_view ending, std::string_view mask) {
    return flops_of(concat("bf16[2,4,128,64] custom-call(q, k, k), custom_call_target=\"__cudnn$fmhaSoftmax", ending,
                           R"(", backend_config={"cudnn_fmha_backend_config": {)", mask, "}}"));
  };
  CHECK(cudnn("", R"("mask_type": "NO_MASK")") == forward);
  CHECK(cudnn("", R"("mask_type": "CAUSAL")") == forward / 2);
  CHECK(cudnn("Backward", R"("mask_type": "CAUSAL")") == 2.5 * forward / 2);
  CHECK(cudnn("", R"("mask_type": "CAUSAL", "sliding_window_length": 32)") ==
        forward * ((32 * 128) - (32 * 32 / 2.0)) / (128 * 128));
  CHECK(flops_of(
            R"(bf16[2,128,4,64] custom-call(q, k, k), custom_call_target="te_fused_attn_forward_ffi", backend_config=)"
            "{attn_heads = 4 : i64, input_batch = 2 : i64, kv_max_seqlen = 128 : i64, mask_type = 3 : i64, "
            "q_max_seqlen = 128 : i64, qk_head_dim = 64 : i64, v_head_dim = 64 : i64, window_size_left = -1 : i64}") ==
        forward / 2);
  CHECK(flops_of(R"((bf16[2,128,4,64], f32[2,4,128]) custom-call(q, k, k, none, none, none, none, none, none, none), )"
                 R"(custom_call_target="CustomSPMDPartitioning")") == forward);
  CHECK(flops_of(R"(f32[8] custom-call(q), custom_call_target="tpu_custom_call", )"
                 R"(backend_config={"custom_call_config": {"cost_estimate": {"flops": 123456789}}})") == 123456789);
  for (const std::string_view target :
       {"tpu_custom_call", "__gpu$xla.gpu.triton", "__cudnn$fmhaSoftmax", "te_fused_attn_forward_ffi"})
    CHECK(flops_of(concat("f32[8] custom-call(q), custom_call_target=\"", target, '"')) == 0);
}

TEST_CASE("splash attention counts the blocks that its mask keeps") {
  const report::explanation found = unwrap(report::explain_partitioned(module_of(R"(
      q = bf16[4,128,64] parameter(0)  mask = s8[1,2,2] constant({{{1, 0}, {2, 1}}})
      ROOT y = bf16[4,128,64] custom-call(mask, mask, q, q, q), custom_call_target="tpu_custom_call",
          frontend_attributes={kernel_metadata={"xprof_metadata":"{\"block_q\": 64, \"block_kv_compute\": 64}"}})")));
  CHECK(found.flops == 0.75 * 2 * (2.0 * 4 * 128 * 128 * 64));
}

}  // namespace
}  // namespace tessera::testing::time_test
