// --machine, --memory and `calibrate`.

#include <tessera/cost.hpp>
#include <tessera/driver/calibrate.hpp>
#include <tessera/driver/machine.hpp>
#include <tessera/report.hpp>

#include "workspace.hpp"

namespace tessera::testing::machine_test {

constexpr std::string_view gathering = R"(HloModule m
ENTRY e {
  x = f32[4,250] parameter(0), sharding={devices=[4,1]<=[4]}
  ROOT y = f32[4,250] copy(x), sharding={replicated}
})";

std::string machine_with(std::string_view links) {
  return std::string(
      concat(R"({"name": "<slow>", "flops": {"f32": 1e9}, "memory_bandwidth": 1e12, "link_bandwidth": 1000,
      "link_latency": 0, "network_bandwidth": 100, "network_latency": 0, "later": [], )",
             links, '}')
          .view());
}

TEST_CASE_FIXTURE(workspace, "a machine is a file or a name, and gives the report a time") {
  write("m.hlo", gathering);
  write("switch.json", "\xEF\xBB\xBF" + machine_with("\"node_size\": 4\r\n"));
  write("torus.json", machine_with(R"("torus": [4])"));
  CHECK(has(shell("tessera explain m.hlo --machine switch.json").out, "a run takes 3.00 s"));
  CHECK(has(shell("tessera explain m.hlo --machine torus.json --format json").out, R"("collectives": 1.5)"));
  CHECK(has(shell("tessera explain m.hlo --machine torus.json --format html").out, "&lt;slow&gt;"));
  CHECK(has(shell("tessera partition m.hlo | tessera explain - --partitioned --machine switch.json").out, "3.00 s"));
  CHECK(shell("tessera run m.hlo --check --machine h100").status == 0);
}

TEST_CASE_FIXTURE(workspace, "a bad machine is refused with the key at fault") {
  write("m.hlo", gathering);
  const auto with = [&](std::string_view contents) {
    write("bad.json", contents);
    return shell("tessera partition m.hlo --machine bad.json");
  };
  CHECK(shell("tessera partition m.hlo --machine h101").failed_with(2, "built-in machines are a100, h100"));
  CHECK(with("").failed_with(2, "in the machine file bad.json, parse error at line 1"));
  CHECK(with("[]").failed_with(2, "must be a JSON object"));
  CHECK(with(machine_with(R"("nodes": 4)")).failed_with(2, "lacks the key \"node_size\""));
  CHECK(with(machine_with(R"("node_size": 2.5)")).failed_with(2, "\"node_size\" must hold whole numbers"));
  CHECK(with(machine_with(R"("node_size": 8, "torus": [2, 2])")).failed_with(2, "the torus [2,2]"));
  CHECK(with(R"({"base": "h101"})").failed_with(2, "built-in machines are a100, h100"));
  CHECK(with(R"({"base": "h100", "curves": {"gather": {}}})").failed_with(2, "\"curves\" names \"gather\""));
  CHECK(with(R"({"base": "h100", "curves": {"f32": {"ramp": -1}}})").failed_with(2, "the curve of f32"));
  CHECK(with(R"({"base": "h100", "memory_byte": 1})").failed_with(2, "\"memory_byte\" is no key"));
  CHECK(with(R"({"base": "h100", "overlaps": 1})").failed_with(2, "true or false"));
  CHECK(with(R"({"flops": {"float": 1}})").failed_with(2, "\"float\", which is no element type"));
}

TEST_CASE_FIXTURE(workspace, "a program that does not fit fails with what holds the memory, but is still explained") {
  write("m.hlo", gathering);
  CHECK(shell("tessera partition m.hlo --memory 5kB").status == 0);
  CHECK(shell("tessera partition m.hlo --memory 4KiB")
            .failed_with(2, "904 more than the limit of 4096; arguments take 1000"));
  const ending explained = shell("tessera explain m.hlo --memory 4e3");
  CHECK((explained.status == 0 && has(explained.err, "warning") && has(explained.out, "all-gather")));
  CHECK(has(explained.out, "It does not fit. Each device would hold 4.9 KiB, which is 1000 B more"));
  for (const std::string_view amount : {"0", "-1", "iB", "5XB", "1e30", "nan"})
    CHECK(shell(concat("tessera partition m.hlo --memory=", amount)).failed_with(2, "as in 80e9, 80GB or 24GiB"));
  write("small.json", machine_with(R"("node_size": 4, "memory_bytes": 100)"));
  const ending warned = shell("tessera partition m.hlo --machine small.json");
  CHECK((warned.status == 0 && has(warned.err, "more than the limit of 100")));
}

TEST_CASE("a machine reads back as it prints, and a file may change a built-in one") {
  for (const cost::machine& each : cost::built_in_machines()) {
    const std::string printed = driver::print_machine(each);
    CHECK(driver::print_machine(unwrap(driver::parse_machine(printed))) == printed);
  }
  const cost::machine changed =
      unwrap(driver::parse_machine(R"({"base": "h100", "node_size": 4, "flops": {"f32": 5}})"));
  CHECK((changed.links.node_size == 4 && changed.products_of("f32").per_second == 5));
  CHECK(changed.products_of("bf16").peak == 990e12);
}

TEST_CASE("a calibration finds the machine that its timer follows") {
  cost::machine real{"",    {{"f32", 1e11, 0, {2e-6}}}, {}, 2e10, {.node_size = 4, .inside = {5e9}, .between = {5e9}},
                     {1e-6}};
  real.overlaps = false;
  real.links.curves.fill({1e-5});
  const auto time_of = [&](const hlo::module& program) -> result<double> {
    return unwrap(report::explain_partitioned(program, {}, real)).time->seconds;
  };
  const cost::machine found = unwrap(driver::calibrate(time_of, {.devices = 4}));
  const auto near = [](double value) { return doctest::Approx(value).epsilon(0.05).scale(0); };
  CHECK(found.products_of("f32").per_second == near(1e11));
  CHECK(found.memory_bandwidth == near(2e10));
  CHECK(found.links.inside.bandwidth == near(5e9));
  CHECK(found.links.curves[0].startup == near(1e-5));
}

TEST_CASE_FIXTURE(workspace, "calibrate writes a file that is a machine") {
  CHECK(shell("tessera calibrate --devices 2 --repeat 1 -o here.json").status == 0);
  CHECK(has(shell("tessera explain m.hlo --machine here.json").out, "On 2 x cpu a run takes"));
}

}  // namespace tessera::testing::machine_test
