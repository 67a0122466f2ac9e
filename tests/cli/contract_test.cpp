// The command as docs/reference/cli.md describes it.

#include <filesystem>
#include <string>
#include <vector>

#include "workspace.hpp"

namespace tessera::testing::contract_test {
namespace {

TEST_CASE_FIXTURE(workspace, "help shows examples, and the version is one line") {
  for (const std::string_view line : {"tessera --help", "tessera partition --help", "tessera run -h"}) {
    const ending help = shell(line);
    CHECK(help.status == 0);
    CHECK(has(help.out, "Examples:\n  tessera "));
  }
  CHECK(shell("tessera --version | grep -Ex 'tessera [0-9]+[.][0-9]+[.][0-9]+'").status == 0);
}

TEST_CASE_FIXTURE(workspace, "partition prints the per-device program") {
  const ending printed = shell("tessera partition m.hlo");
  CHECK(printed.status == 0);
  CHECK(printed.err.empty());
  CHECK(has(printed.out, "num_partitions=4"));
  CHECK(has(printed.out, "f32[2,1] parameter(0), sharding={devices=[1,4]<=[4]}"));
  CHECK(has(printed.out, " all-reduce("));

  CHECK(shell("tessera partition - <m.hlo").out == printed.out);
  CHECK(shell("tessera partition m.hlo --devices 4 --repeat 2 -o out.hlo --stats stats.json").out.empty());
  CHECK(read("out.hlo") == printed.out);
  for (const std::string_view name : {"\"parse_seconds\": ", "\"propagate_seconds\": ", "\"partition_seconds\": ",
                                      "\"instructions_in\": 6,", "\"instructions_out\": "}) {
    CHECK(has(read("stats.json"), name));
  }
  CHECK(has(shell("tessera partition m.hlo --replicas 2").out, "replica_count=2"));
}

TEST_CASE_FIXTURE(workspace, "parameters can be inferred, and held to a mesh") {
  write("m.hlo", "ENTRY m { x = f32[6] parameter(0) ROOT y = f32[6] negate(x), sharding={devices=[4]<=[4]} }");
  CHECK(has(shell("tessera partition m.hlo").out, "f32[6] parameter(0)"));
  CHECK(has(shell("tessera partition m.hlo --infer-parameters").out, "f32[2] parameter(0)"));
  CHECK(has(shell("tessera partition m.hlo --infer-parameters --boundary-mesh x=2,y=2").out, "f32[3] parameter(0)"));
  CHECK(shell("tessera propagate m.hlo --boundary-mesh x=2,x=2").failed_with(2, "--boundary-mesh is no mesh"));
}

TEST_CASE_FIXTURE(workspace, "run takes and gives whole arrays") {
  write_floats("in/0.npy", {2, 4}, {1, 2, 3, 4, 10, 20, 30, 40});
  for (const std::string_view flags : {"", "--threads 1 --executor cpu", "--repeat 3"}) {
    CAPTURE(flags);
    std::filesystem::remove_all(path("new"));
    CHECK(shell(concat("tessera run m.hlo --inputs in --outputs new/out ", flags)).status == 0);
    CHECK(read_floats("new/out/0.npy", {2}) == std::vector<float>{10, 100});
  }
  CHECK(has(shell("tessera run m.hlo --inputs in").out, " 10, 100\n"));

  const std::string figures = shell("tessera run m.hlo --stats -").out;
  CHECK((figures.starts_with('{') && figures.ends_with("}\n")));
  for (const std::string_view name : {"partition_seconds", "prepare_seconds", "run_seconds", "peak_bytes"}) {
    CHECK(has(figures, name));
  }
}

TEST_CASE_FIXTURE(workspace, "every replica gets the same arguments") {
  write("m.hlo", "ENTRY m { x = f32[2] parameter(0), sharding={devices=[2]<=[2]} ROOT y = f32[2] negate(x) }");
  write_floats("in/0.npy", {2}, {1, 2});
  CHECK(shell("tessera run m.hlo --replicas 3 --inputs in --outputs out --check").status == 0);
  CHECK(read_floats("out/0.npy", {2}) == std::vector<float>{-1, -2});
}

TEST_CASE_FIXTURE(workspace, "each replica has collectives among its own partitions") {
  CHECK(shell("tessera run m.hlo --replicas 2 --check").status == 0);
}

TEST_CASE_FIXTURE(workspace, "without inputs, run draws the same ones each time") {
  const ending first = shell("tessera run m.hlo");
  CHECK(has(first.out, "f32[2]"));
  CHECK(shell("tessera run m.hlo").out == first.out);
}

TEST_CASE_FIXTURE(workspace, "tuples are flattened depth first, and the summary spells each type") {
  write("m.hlo", R"(ENTRY main {
  pair = (f32[1], f32[2]) parameter(0)
  second = f32[2] get-tuple-element(pair), index=1
  narrow = bf16[2] convert(second)
  whole = s8[2] convert(second)
  truth = pred[] constant(true)
  inner = (s8[2], pred[]) tuple(whole, truth)
  ROOT all = (bf16[2], (s8[2], pred[])) tuple(narrow, inner)
})");
  write_floats("in/0.npy", {1}, {7});
  write_floats("in/1.npy", {2}, {-2.5, 3});
  CHECK(shell("tessera run m.hlo --devices 2 --inputs in | tr -s ' '").out ==
        "result 0 bf16[2] -2.5, 3\nresult 1 s8[2] -2, 3\nresult 2 pred[] true\n");
}

TEST_CASE_FIXTURE(workspace, "a per-device program takes an entry for each device, replica by replica") {
  write("split.hlo", R"(HloModule split, replica_count=2, num_partitions=4
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
ENTRY main {
  x = f32[2] parameter(0)
  ROOT y = f32[2] all-reduce(x), channel_id=1, replica_groups=[2,4]<=[8], use_global_device_ids=true, to_apply=sum
})");
  write_floats("in/0.npy", {8, 2}, {1, 0, 2, 0, 3, 0, 4, 0, 0, 5, 0, 6, 0, 7, 0, 8});
  CHECK(shell("tessera run split.hlo --partitioned --inputs in --outputs out").status == 0);
  CHECK(read_floats("out/0.npy", {8, 2}) == std::vector<float>{10, 0, 10, 0, 10, 0, 10, 0, 0, 26, 0, 26, 0, 26, 0, 26});
  CHECK(shell("tessera run split.hlo --partitioned --devices 2").failed_with(2, "num_partitions=4"));
}

TEST_CASE_FIXTURE(workspace, "the check allows a reordered sum unless the tolerances forbid it") {
  write("m.hlo", replaced(row_sums, "f32[2,4]", "f32[2,4096]"));
  const ending passed = shell("tessera run m.hlo --check");
  CHECK(passed.status == 0);
  CHECK(has(passed.out, "check passed: 1 of 1 results on 4 devices"));

  const ending failed = shell("tessera run m.hlo --check --rtol 0 --atol 0");
  CHECK(failed.status == 1);
  CHECK(has(failed.out, "DIFFERS"));
  CHECK(has(failed.out, "check FAILED"));
}

TEST_CASE_FIXTURE(workspace, "the check starts both sides from one random counter, however often they have run") {
  write("m.hlo", R"(ENTRY main {
    a = f32[] constant(1)
    ROOT y = f32[9] rng(a, a), distribution=rng_normal, sharding={devices=[4]<=[4]}
  })");
  CHECK(has(shell("tessera run m.hlo --check --repeat 3 --outputs last").out, "check passed"));
  CHECK(has(shell("tessera run m.hlo --check --outputs first").out, "check passed"));
  CHECK(read_floats("first/0.npy", {9}) != read_floats("last/0.npy", {9}));
}

TEST_CASE_FIXTURE(workspace, "a faulty module gets one message with its place") {
  struct fault {
    std::string_view right, wrong, message;
  };
  for (const fault& each :
       {fault{"parameter(0), sh", "parameter(0) ] sh", "m.hlo:8:29: error: "},
        fault{"y = f32[2]", "y = f32[3]", "m.hlo:10:8: error: "},
        fault{"reduce(x,", "reduce(w,", "m.hlo:10:26: error: "}, fault{"[1,4]<=[4]", "[1,3]<=[4]", "m.hlo:8:"},
        fault{"[1,4]<=[4]", "[1,2,2]<=[4]", "rank"}, fault{row_sums, "", "m.hlo:1:1: error: "}}) {
    CAPTURE(each.wrong);
    write("m.hlo", replaced(row_sums, each.right, each.wrong));
    CHECK(shell("tessera partition m.hlo -o out.hlo").failed_with(2, each.message));
    CHECK(shell("tessera run m.hlo").failed_with(2, each.message));
    CHECK(!std::filesystem::exists(path("out.hlo")));
  }
}

TEST_CASE_FIXTURE(workspace, "shardings must fit the device count") {
  CHECK(shell("tessera partition m.hlo --devices 8").failed_with(2, "m.hlo:8:39: error: "));
  CHECK(shell("tessera run - --devices 3 <m.hlo").failed_with(2, "<stdin>:8:39: error: "));
}

TEST_CASE_FIXTURE(workspace, "a missing or ill-shaped array is named") {
  CHECK(shell("tessera run m.hlo --inputs in").failed_with(2, "in/0.npy"));
  write_floats("in/0.npy", {4}, {1, 2, 3, 4});
  CHECK(shell("tessera run m.hlo --inputs in/").failed_with(2, "in/0.npy"));
  CHECK(shell("tessera run m.hlo --inputs in").failed_with(2, "f32[2,4]"));
  write("in/0.npy", "1,2,3,4");
  CHECK(shell("tessera run m.hlo --inputs in --outputs out").failed_with(2, "in/0.npy"));
  CHECK(!std::filesystem::exists(path("out")));
}

TEST_CASE_FIXTURE(workspace, "what this build cannot handle is named, with status 3") {
  // Apart from tessera-mpi, if this build has that.
  CHECK(shell("cp \"$(command -v tessera)\" . && ./tessera run m.hlo --executor mpi").failed_with(3, "mpi executor"));
  CHECK(shell("CUDA_VISIBLE_DEVICES= tessera run m.hlo --executor cuda").failed_with(3, " executor"));
  CHECK(shell("tessera run m.hlo --tf32").failed_with(2, "--executor cuda"));

  write("m.hlo", replaced(row_sums, "constant(0)", "custom-call(x), custom_call_target=\"mystery\""));
  CHECK(shell("tessera run m.hlo").failed_with(3, "mystery"));
  write("m.hlo", "ENTRY main {\n  t = token[] parameter(0)\n  ROOT in = (f32[2], token[]) infeed(t)\n}");
  CHECK(shell("tessera run m.hlo").failed_with(3, "m.hlo:3:8: error: "));
  CHECK(shell("tessera run m.hlo --partitioned").failed_with(3, "infeed"));
}

TEST_CASE_FIXTURE(workspace, "bad usage says what is wrong") {
  CHECK(shell("tessera").failed_with(2, "explain, optimize, partition, propagate, reshard, run, search, show"));
  CHECK(shell("tessera split m.hlo").failed_with(2, "'split' is not a subcommand"));
  CHECK(shell("tessera run").failed_with(2, "MODULE"));
  CHECK(shell("tessera run m.hlo --device 4").failed_with(2, "--device"));
  CHECK(shell("tessera run m.hlo --devices").failed_with(2, "--devices"));
  for (const std::string_view count : {"0", "-4", "four", "4.0", "99999999999"}) {
    CHECK(shell(concat("tessera run m.hlo --devices ", count)).failed_with(2, "--devices needs a whole number"));
  }
  CHECK(shell("tessera run m.hlo --check --rtol nan").failed_with(2, "--rtol needs a finite number"));
  CHECK(shell("tessera run m.hlo --atol 1").failed_with(2, "need --check"));
  CHECK(shell("tessera run m.hlo --check --partitioned").failed_with(2, "--partitioned"));
  CHECK(shell("tessera run m.hlo --executor tpu").failed_with(2, "'tpu'"));
}

TEST_CASE_FIXTURE(workspace, "a file that cannot be read or written is named") {
  CHECK(shell("tessera partition absent.hlo").failed_with(2, "cannot read absent.hlo"));
  CHECK(shell("mkdir folder && tessera partition folder").failed_with(2, "cannot read folder"));
  CHECK(shell("tessera partition m.hlo -o folder").failed_with(2, "cannot write folder"));
  CHECK(shell("tessera partition m.hlo -o absent/out.hlo").failed_with(2, "cannot write absent/out.hlo"));
  CHECK(shell("tessera run m.hlo --outputs m.hlo").failed_with(2, "cannot make the directory m.hlo"));
  CHECK(shell("tessera partition m.hlo >&-").failed_with(2, "cannot write to standard output"));
}

TEST_CASE_FIXTURE(workspace, "a write that fails halfway leaves the earlier file, and no other") {
  const std::string_view large = "'" TESSERA_TEST_DATA "/corpus/block_train/module.hlo'";
  REQUIRE(shell("mkdir out && echo earlier >out/split.hlo").status == 0);
  CHECK(shell(concat("ulimit -f 1 && tessera partition ", large, " -o out/split.hlo")).failed_with(2, "out/split.hlo"));
  CHECK(shell("ls -A out && cat out/split.hlo").out == "split.hlo\nearlier\n");
}

TEST_CASE_FIXTURE(workspace, "links and pipes are written through, and a reader may stop early") {
  const std::string expected = shell("tessera partition m.hlo").out;
  CHECK(shell("touch target && ln -s target link && tessera partition m.hlo -o link && cat target").out == expected);
  CHECK(shell("mkfifo pipe && { tessera partition m.hlo -o pipe & cat pipe; wait; }").out == expected);

  // The module comes through a pipe too, so that the reader has gone before anything is printed.
  const ending cut = shell("{ tessera partition pipe; echo $? >status; } | { exec <&-; cat m.hlo >pipe; }");
  CHECK(cut.err.empty());
  CHECK(read("status") == "0\n");
}

TEST_CASE_FIXTURE(workspace, "reshard prints each step with its bytes, or a module") {
  const std::string request = "tessera reshard 'f32[8,8]' '{devices=[4,1]<=[4]}' '{devices=[1,4]<=[4]}'";
  CHECK(has(shell(request).out, "48              64  f32[8,2]              all-to-all along (4:1)"));
  CHECK(shell(request + " --hlo | tessera run - --partitioned").status == 0);
  CHECK(shell(request + " --axis-prices 2:2=10,2:1=0.5").status == 0);
  CHECK(shell(request + " --axis-prices 2=10").status == 2);
  const ending mismatch = shell(request + " --devices 8");
  CHECK(mismatch.status == 2);
  CHECK(has(mismatch.err, "in the source, the sharding names 4 devices"));
  CHECK(has(shell("tessera reshard 'f32[8]' '{replicated}' '{devices=[4]<=[3]}'").err, "TO:1:"));
}

TEST_CASE_FIXTURE(workspace, "a module with a manual region is checked on all its devices") {
  write("m.hlo", R"(ENTRY main {
    x = f32[4] parameter(0), sharding={devices=[2]<=[2]}
    l = f32[2] custom-call(x), custom_call_target="SPMDFullToShardShape", sharding={manual}
    ROOT r = f32[4] custom-call(l), custom_call_target="SPMDShardToFullShape", sharding={devices=[2]<=[2]}
  })");
  CHECK(shell("tessera run m.hlo").status == 0);
  CHECK(has(shell("tessera run m.hlo --check").out, "check passed: 1 of 1 results on 2 devices"));
}

TEST_CASE_FIXTURE(workspace, "parameters and results may be unreduced or manual") {
  write("m.hlo", R"(ENTRY main {
    x = f32[2] parameter(0), sharding={unreduced}
    ROOT y = f32[2] multiply(x, x), sharding={unreduced}
  })");
  write_floats("in/0.npy", {2}, {3, 4});
  CHECK(shell("tessera run m.hlo --devices 3 --inputs in --outputs out --check").status == 0);
  CHECK(read_floats("out/0.npy", {2}) == std::vector<float>{9, 16});

  write("m.hlo", R"(ENTRY main {
    x = f32[] parameter(0), sharding={manual}
    ROOT y = f32[] collective-permute(x), channel_id=1, source_target_pairs={{0,1},{1,0}}, sharding={manual}
  })");
  CHECK(shell("tessera run m.hlo --devices 2 --inputs in --outputs out --check").status == 0);
  CHECK(read_floats("out/0.npy", {2}) == std::vector<float>{4, 3});
}

}  // namespace
}  // namespace tessera::testing::contract_test
