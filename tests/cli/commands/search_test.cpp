// `tessera search`.

#include "workspace.hpp"

namespace tessera::testing::search_command_test {

constexpr std::string_view product = R"(HloModule m
ENTRY e {
  x = f32[4096,64] parameter(0)
  w = f32[64,64] parameter(1)
  ROOT y = f32[4096,64] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
})";

TEST_CASE_FIXTURE(workspace, "a search prints the module, and the plan in words beside it") {
  write("m.hlo", product);
  const ending found = shell("tessera search m.hlo --mesh data=4 --machine h100 -o planned.hlo");
  CHECK(has(found.err, "x: [data, -]"));
  CHECK(has(found.err, "w: replicated"));
  CHECK(has(shell("tessera run planned.hlo --check").out, "on 4 devices"));
  CHECK(has(shell("tessera search m.hlo --devices 4 --format stablehlo").out, "stablehlo.dot_general"));
  CHECK(has(shell("tessera search m.hlo --devices 4 --time-limit 0").err, "the best plan so far"));
}

TEST_CASE_FIXTURE(workspace, "a search that cannot be met says why") {
  write("m.hlo", product);
  CHECK(shell("tessera search m.hlo").failed_with(2, "the number of devices"));
  CHECK(shell("tessera search m.hlo --devices 8 --mesh data=4").failed_with(2, "must have the 8 devices"));
  CHECK(shell("tessera search m.hlo --devices 4 --memory 1000").failed_with(2, "the least memory found is"));
}

}  // namespace tessera::testing::search_command_test
