// The forecast of memory, on programs whose buffers can be counted by hand.
#include <array>

#include "modules.hpp"

namespace tessera::testing::memory_test {
namespace {

using namespace reports;
using report::array_role;

constexpr std::int64_t square = std::int64_t{64} * 64 * 4;
constexpr std::string_view donated = ", buffer_donor={ (0, {}) }";

report::memory_use memory_of(std::string_view entry, std::string_view header = "", std::string_view callees = "") {
  return unwrap(report::explain_partitioned(module_of(entry, header, callees))).memory.value();
}

text moved(std::string_view name, std::string_view array, std::string_view operand, std::string_view memory) {
  return concat(' ', name, " = ", array, " custom-call(", operand,
                R"(), custom_call_target="annotate_device_placement", )",
                "frontend_attributes={_xla_buffer_placement=\"", memory, "\"}\n");
}

TEST_CASE("an update is in place unless its array is still read, or is an argument that is not donated") {
  const text update = concat("x = f32[64,64] parameter(0)  u = f32[1,64] parameter(1)  zero = s32[] constant(0)\n",
                             "a = f32[64,64] dynamic-update-slice(x, u, zero, zero)\n");
  constexpr std::int64_t row = 256;
  const text twice = concat(update, "ROOT b = f32[64,64] dynamic-update-slice(a, u, zero, zero)");
  CHECK(memory_of(twice, donated).peak_bytes == square + row);
  CHECK(memory_of(twice).peak_bytes == (2 * square) + row);
  CHECK(memory_of(concat(update, "ROOT b = f32[64,64] add(a, x)"), donated).peak_bytes == (2 * square) + row);
}

TEST_CASE("a loop updates a donated cache in place, and only borrows what it does not change") {
  constexpr std::string_view state = "(s32[], f32[64,64], f32[1,64])";
  const text callees = concat(
      counting_to(4, state), body_of(state), "c = f32[64,64] get-tuple-element(s), index=1  ",
      "u = f32[1,64] get-tuple-element(s), index=2  d = f32[64,64] dynamic-update-slice(c, u, i, i)  ROOT t = ", state,
      " tuple(j, d, u) }");
  const text entry =
      concat("x = f32[64,64] parameter(0)  u = f32[1,64] parameter(1)  zero = s32[] constant(0)  s = ", state,
             " tuple(zero, x, u)  w = ", state, " while(s), condition=test, body=body  ",
             "ROOT y = f32[64,64] get-tuple-element(w), index=1");
  const std::int64_t small = 256 + 4 + 4;
  CHECK(memory_of(entry, donated, callees).peak_bytes <= square + small);
  CHECK(memory_of(entry, "", callees).peak_bytes - memory_of(entry, donated, callees).peak_bytes == square);
}

TEST_CASE("a donated array is updated in place under a condition too") {
  constexpr std::string_view branches = R"(
      on { v = f32[64,64] parameter(0)  u = f32[1,1] constant({{1}})  i = s32[] constant(0)
           ROOT r = f32[64,64] dynamic-update-slice(v, u, i, i) }
      off { ROOT v = f32[64,64] parameter(0) })";
  constexpr std::string_view entry = R"(x = f32[64,64] parameter(0)  p = pred[] parameter(1)
      ROOT y = f32[64,64] conditional(p, x, x), true_computation=on, false_computation=off)";
  CHECK(memory_of(entry, donated, branches).peak_bytes == square + 1 + 4);
  CHECK(memory_of(entry, "", branches).peak_bytes == (2 * square) + 1 + 4);
}

TEST_CASE("a result that is an argument or another result has memory of its own") {
  constexpr std::string_view twice = "x = f32[64,64] parameter(0)  ROOT y = (f32[64,64], f32[64,64]) tuple(x, x)";
  CHECK(memory_of(twice).peak_bytes == 3 * square);
  CHECK(memory_of(twice, donated).peak_bytes == 2 * square);
}

TEST_CASE("an elided constant and an unknown op need only their shapes") {
  CHECK(memory_of("c = f32[64,64] constant({...})  ROOT y = f32[64,64] frobnicate(c)").peak_bytes == 2 * square);
}

TEST_CASE("an argument on the host is not in the device's memory") {
  const text fetched = concat(moved("d", "f32[64,64]", "x", "device"), "z = f32[] constant(0)  ",
                              "ROOT y = f32[] reduce(d, z), dimensions={0,1}, to_apply=sum");
  const report::memory_use inferred = memory_of(concat("x = f32[64,64] parameter(0)", fetched));
  CHECK((inferred.peak_bytes == square + 4 && inferred.host_bytes == square));
  CHECK(memory_of("x = f32[64,64]{1,0:S(5)} parameter(0)  ROOT y = s32[] constant(0)").host_bytes == square);
  CHECK(memory_of("x = f32[64,64] parameter(0)  ROOT y = s32[] constant(0)",
                  R"(, frontend_attributes={arg_memory_spaces="5"})")
            .host_bytes == square);
  // This one is only returned, so the mark says nothing of where it came from.
  const report::memory_use passed =
      memory_of(concat("x = f32[64,64] parameter(0)", moved("ROOT y", "f32[64,64]", "x", "device")));
  CHECK(passed.host_bytes == 0);
}

TEST_CASE("activations that a loop stacks on the host stay there") {
  constexpr std::string_view state = "(s32[], f32[32,64,64], f32[1,64,64])";
  const auto stacked_in = [&](std::string_view memory) {
    const text callees =
        concat(counting_to(32, state), body_of(state), "all = f32[32,64,64] get-tuple-element(s), index=1  ",
               "x = f32[1,64,64] get-tuple-element(s), index=2  y = f32[1,64,64] sine(x)",
               moved("h", "f32[1,64,64]", "y", memory),
               "more = f32[32,64,64] dynamic-update-slice(all, h, i, i, i)  ROOT t = ", state, " tuple(j, more, y) }");
    return memory_of(
        concat("x = f32[1,64,64] parameter(0)  zero = s32[] constant(0)  none = f32[] constant(0)  ",
               "all = f32[32,64,64] broadcast(none), dimensions={}  s = ", state, " tuple(zero, all, x)  w = ", state,
               " while(s), condition=test, body=body  ROOT y = f32[32,64,64] get-tuple-element(w), index=1"),
        "", callees);
  };
  CHECK(stacked_in("device").peak_bytes > 32 * square);
  CHECK(stacked_in("pinned_host").peak_bytes < 3 * square);
  CHECK(stacked_in("pinned_host").host_bytes >= 32 * square);
}

TEST_CASE("the peak is told apart by role") {
  const report::memory_use use =
      memory_of(concat("w = f32[64,64] parameter(0)  x = f32[64,64] parameter(1)  c = f16[64,64] convert(w)  ",
                       "h = f32[64,64] dot(x, c)", matmul, "g = f32[64,64] dot(h, c)", matmul,
                       "ROOT n = f32[64,64] subtract(w, g)"),
                donated);
  const auto bytes_of = [&](array_role role) { return use.by_role[static_cast<std::size_t>(role)]; };
  CHECK(bytes_of(array_role::argument) == 2 * square);
  CHECK(bytes_of(array_role::copy) == square / 2);
  CHECK(bytes_of(array_role::activation) == square);
  CHECK(bytes_of(array_role::gradient) == square);
  CHECK(use.peak_at.name == "g");
}

TEST_CASE("gradients that the text leaves for the end do not keep every layer's activations") {
  const auto peak_with = [](int layers, std::string_view between) {
    text entry("w = f32[64,64] parameter(0)  h0 = f32[1024,64] parameter(1)\n");
    for (int layer = 1; layer <= layers; ++layer) {
      entry << 'b' << layer << " = f32[1024,64] " << between << "(h" << layer - 1 << ")  h" << layer
            << " = f32[1024,64] dot(b" << layer << ", w)" << matmul;
    }
    entry << "s0 = f32[64,64] copy(w)\n";
    for (int layer = 1; layer <= layers; ++layer) {
      entry << 'g' << layer << " = f32[64,64] dot(h" << layer
            << ", h0), lhs_contracting_dims={0}, rhs_contracting_dims={0}  s" << layer << " = f32[64,64] add(s"
            << layer - 1 << ", g" << layer << ")\n";
    }
    return memory_of(entry).peak_bytes;
  };
  CHECK(peak_with(400, "reshape") < 2 * peak_with(50, "reshape"));
  CHECK(peak_with(16, "opt-barrier") < 2 * peak_with(2, "opt-barrier"));
}

}  // namespace
}  // namespace tessera::testing::memory_test
