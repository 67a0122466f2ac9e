// `explain` and `propagate`, and what `partition` and `run` add to find a fault.
#include "workspace.hpp"

namespace tessera::testing::explain_test {
namespace {

constexpr std::string_view with_markup =
    R"(HloModule m, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["<i>&"=4]>}}
ENTRY main {
  x = f32[8] parameter(0), frontend_attributes={xla.sdy.sharding="#sdy.sharding<@mesh, [{\"<i>&\"}]>"}
  ROOT y = f32[8] abs(x), sharding={replicated},
      metadata={op_name="<script>\"a\\b\"\033[2J\377" source_file="</td>.py" source_line=5}
}
)";

TEST_CASE_FIXTURE(workspace, "explain lists each collective with its axes, source and cause") {
  const ending table = shell("tessera explain m.hlo --mesh columns=4");
  CHECK(table.status == 0);
  CHECK(has(table.out, "row_sums on 4 devices: columns=4\n\nMemory   Each device holds at most "));
  CHECK(has(table.out, "Each device receives 12 B.\n"));
  CHECK(has(table.out, "12 B  1     all-reduce  f32[2]  columns  %y"));
  CHECK(has(table.out, "m.hlo:10"));
  CHECK(has(table.out, "the annotation of %x, [-, columns]"));
  CHECK(has(shell("tessera explain m.hlo --format json").out, "\n  \"bytes\": 12,"));
  CHECK(has(shell("tessera partition m.hlo | tessera explain - --partitioned").out, "Each device receives 12 B."));
  CHECK(shell("tessera explain m.hlo --format pdf").failed_with(2, "text, json or html"));
  CHECK(shell("tessera explain m.hlo --mesh x").failed_with(2, "NAME=SIZE"));
  CHECK(shell("tessera explain m.hlo --devices 4 --mesh x=2").failed_with(2, "4 partitions"));
}

TEST_CASE_FIXTURE(workspace, "names stay text in each format") {
  write("m.hlo", with_markup);
  const std::string page = shell("tessera explain m.hlo --format html").out;
  CHECK(has(page, "&lt;script&gt;\"a\\b\"�[2J� at &lt;/td&gt;.py:5"));
  CHECK(has(page, "&lt;i&gt;&amp;=4"));
  CHECK(has(page, "<figcaption>Before</figcaption><svg"));
  for (const std::string_view markup : {"<script", "<i>", "</td>.py", "src=", "href="})
    CHECK(page.find(markup) == std::string::npos);
  CHECK(has(shell("tessera explain m.hlo --format json").out, R"("op_name": "<script>\"a\\b\"\u001b[2J�")"));
  CHECK(has(shell("tessera explain m.hlo").out, "<script>\"a\\b\"�[2J� at </td>.py:5"));
}

TEST_CASE_FIXTURE(workspace, "explain folds layers, and has its warnings and what it cannot count in each format") {
  text source("ENTRY e {\nv0 = f32[8] parameter(0), sharding={devices=[4]<=[4]}\n");
  for (int layer = 1; layer <= 3; ++layer)
    source << 'v' << layer << " = f32[8] custom-call(v" << layer - 1
           << "), custom_call_target=\"<mine>\", sharding={devices=[4]<=[4]}\n";
  write("m.hlo", source << '}');
  const std::string table = shell("tessera explain m.hlo").out;
  CHECK(has(table, "72 B  3     all-gather  f32[8]  axis_0  %v1 and 2 alike"));
  CHECK(has(table, "3 ops whose arithmetic is not counted"));
  CHECK(has(shell("tessera explain m.hlo --format json").out, "\"warnings\": [\n"));
  const std::string page = shell("tessera explain m.hlo --format html --machine h100").out;
  for (const std::string_view part : {"The partitioner gave warnings", "&lt;mine&gt;", "aria-label=\"Timeline\""})
    CHECK(has(page, part));
}

TEST_CASE_FIXTURE(workspace, "explain partitions for another mesh, sweeps, and compares") {
  write("m.hlo", replaced(replaced(with_markup, "<i>&", "x"), "<i>&", "x"));
  CHECK(has(shell("tessera explain m.hlo --mesh x=8").out, "Each device receives 28 B."));
  CHECK(shell("tessera explain m.hlo --mesh x=3").failed_with(2, "m.hlo:3:3: error: %x: dimension 0 of f32[8]"));
  CHECK(has(shell("tessera explain m.hlo --sweep --devices 2").out, "Best     x=2"));
  CHECK(has(shell("tessera explain m.hlo --sweep --format json").out, "\"bytes\": 24"));
  CHECK(shell("tessera explain m.hlo --sweep --devices 3").failed_with(2, "no shape of the mesh will do"));
  CHECK(has(shell("tessera partition m.hlo | tessera explain m.hlo --against -").out,
            "24 B in 1  24 B in 1  all-gather"));
  CHECK(shell("tessera explain m.hlo --against m.hlo").failed_with(2, "in the program to compare with"));
  CHECK(shell("tessera partition m.hlo | tessera explain m.hlo --against - --mesh x=8").failed_with(2, "4 partitions"));
  CHECK(has(shell("tessera explain m.hlo").out, "Advice   "));
  CHECK(shell("tessera explain m.hlo --no-advice").out.find("Advice") == std::string::npos);
}

TEST_CASE_FIXTURE(workspace, "propagate annotates each instruction, and its output partitions alike") {
  write("m.hlo", replaced(row_sums, "ROOT y = f32[2] reduce(x,", "a = f32[2,4] abs(x)\n  ROOT y = f32[2] reduce(a,"));
  CHECK(has(shell("tessera propagate m.hlo").out, "abs(%x), sharding={devices=[1,4]<=[4]}"));
  CHECK(shell("tessera propagate m.hlo | tessera partition -").out == shell("tessera partition m.hlo").out);
}

TEST_CASE_FIXTURE(workspace, "--max-replicated fails a module that gathers more, and no check of one that does not") {
  CHECK(shell("tessera run m.hlo --check --max-replicated 0").status == 0);
  write("m.hlo", with_markup);
  CHECK(shell("tessera partition m.hlo --max-replicated 32").status == 0);
  CHECK(shell("tessera partition m.hlo --max-replicated 31").failed_with(2, "m.hlo:4:8: error: %y: resharding"));
  const ending explained = shell("tessera explain m.hlo --max-replicated 31");
  CHECK((explained.status == 2 && has(explained.out, "all-gather")));
}

TEST_CASE_FIXTURE(workspace, "a failed check names the first instruction that differs, in a call too") {
  write("m.hlo", R"(sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
inner {
  p = f32[4,4] parameter(0)
  same = f32[4,4] negate(p)
  zero = f32[] constant(0)
  total = f32[4] reduce(same, zero), dimensions={1}, to_apply=sum
  ROOT later = f32[4] abs(total)
}
ENTRY main {
  x = f32[4,4] parameter(0), sharding={devices=[2,2]<=[4]}
  ROOT y = f32[4] call(x), to_apply=inner
})");
  // Only the last row's sum depends on its order.
  write_floats("in/0.npy", {4, 4}, {1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1e30F, 1, -1e30F, 1});
  const ending failed = shell("tessera run m.hlo --inputs in --check --rtol 0 --atol 0");
  CHECK(failed.status == 1);
  CHECK(has(failed.out, "m.hlo:6:3: %total f32[4] is the first to differ: 1 of 4 elements differ, first at [3]"));
  CHECK(failed.out.ends_with(", on device 2\n"));
}

TEST_CASE_FIXTURE(workspace, "an input without a parameter gets a warning") {
  write_floats("in/0.npy", {2, 4}, std::vector<float>(8));
  CHECK(shell("tessera run m.hlo --inputs in").err.empty());
  write_floats("in/1.npy", {2, 4}, std::vector<float>(8));
  CHECK(has(shell("tessera run m.hlo --inputs in").err, "keep_unused"));
}

}  // namespace
}  // namespace tessera::testing::explain_test
