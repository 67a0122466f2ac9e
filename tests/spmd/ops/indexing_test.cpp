#include <algorithm>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::indexing_test {
namespace {

std::string indexing_collectives(std::string_view entry, std::string_view computations = {}) {
  std::string source = module_of(entry);
  source.insert(source.find("ENTRY"), computations);
  return collectives_of(unwrap(partition_and_check(source)));
}

constexpr std::string_view lookup =
    "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,8}";
constexpr std::string_view into_rows =
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1";

}  // namespace

TEST_CASE("a dynamic slice or update at every start, on uneven tiles, involves only the owners") {
  for (const int size : {1, 2, 5}) {
    for (int start = -1; start <= 14; ++start) {
      CAPTURE(size);
      CAPTURE(start);
      const text window = concat("f32[", size, "]");
      const text lines =
          concat("x = f32[13] parameter(0), sharding={devices=[4]<=[4]}\n", "u = ", window,
                 " parameter(1), sharding={replicated}\n", "i = s32[] constant(", start, ")\n", "r = ", window,
                 " dynamic-slice(x, i), dynamic_slice_sizes={", size, "}\n",
                 "w = f32[13] dynamic-update-slice(x, u, i)\n", "ROOT t = (", window, ", f32[13]) tuple(r, w)");
      CHECK(collectives_for(lines.view(), {.restates_ops = false}) == concat("all-reduce u32[", size, "]").view());
      // A start that is known makes a slice and a pad of them.
      CHECK(collectives_of(unwrap(partition_and_check(module_of(lines.view())))).find("all-gather") ==
            std::string::npos);
    }
  }
}

TEST_CASE("a dynamic slice keeps whole dimensions split, and gathers for a window of nearly everything") {
  const std::string operand = R"(
    x = f32[64,8] parameter(0), sharding={devices=[4,2]<=[8]}
    i = s32[] parameter(1)
  )";
  CHECK(indexing_collectives(operand + "ROOT r = f32[2,8] dynamic-slice(x, i, i), dynamic_slice_sizes={2,8}") ==
        "all-reduce u32[2,4]");
  CHECK(indexing_collectives(operand + "ROOT r = f32[60,8] dynamic-slice(x, i, i), dynamic_slice_sizes={60,8}") ==
        "all-gather f32[64,4]");
}

TEST_CASE("a long update at a known start is not gathered") {
  // Together, the two ops would do better to share one gather of the shortest update.
  const spmd_options each_for_itself{.chooses_for_whole_program = false};
  for (const int size : {5, 9, 12}) {
    for (int start = -1; start <= 14 - size; ++start) {
      CAPTURE(size);
      CAPTURE(start);
      const std::string found =
          collectives_for(concat(R"(
        x = f32[13,600] parameter(0), sharding={devices=[4,2]<=[8]}
        u = f32[)",
                                 size, R"(,200] parameter(1), sharding={devices=[4,1,2]<=[8] last_tile_dim_replicate}
        i = s32[] constant()",
                                 start, R"()
        j = s32[] constant(2)
        both = s32[2] constant({2, )",
                                 std::clamp(start, 0, 13 - size), R"(})
        written = f32[13,600] dynamic-update-slice(x, u, i, j)
        ROOT added = f32[13,600] scatter(written, both, u), update_window_dims={0,1}, inserted_window_dims={},
          scatter_dims_to_operand_dims={1,0}, index_vector_dim=0, to_apply=sum)")
                              .view(),
                          each_for_itself);
      CHECK((found.empty() || found.starts_with("collective-permute")));
      CHECK(found.find("all-") == std::string::npos);
    }
  }
}

TEST_CASE("a dynamic slice keeps the sign of a zero") {
  CHECK(indexing_collectives(R"(
    x = f32[16] parameter(0), sharding={devices=[4]<=[4]}
    i = s32[] parameter(1)
    zero = f32[] constant(0)
    zeros = f32[16] broadcast(zero), dimensions={}
    signed = f32[16] multiply(x, zeros)
    r = f32[6] dynamic-slice(signed, i), dynamic_slice_sizes={6}
    ROOT bits = s32[6] bitcast-convert(r))") == "all-reduce u32[6]");
}

TEST_CASE("an embedding is looked up where its rows are") {
  const auto with_shardings = [](std::string_view table, std::string_view ids) {
    return indexing_collectives(concat("table = f32[101,8] parameter(0), sharding=", table,
                                       "\nids = s32[6] parameter(1), sharding=", ids,
                                       "\nROOT rows = f32[6,8] gather(table, ids), ", lookup));
  };
  const std::string_view by_major_digit = "{devices=[2,2]<=[2,2]T(1,0) last_tile_dim_replicate}";
  CHECK(with_shardings("{devices=[1,2,2]<=[4] last_tile_dim_replicate}", by_major_digit).empty());
  CHECK(with_shardings("{devices=[2,1,2]<=[4] last_tile_dim_replicate}", by_major_digit) == "all-reduce u32[3,8]");
}

TEST_CASE("batching dimensions stay split") {
  CHECK(indexing_collectives(R"(
    x = f32[7,5] parameter(0), sharding={devices=[4,1]<=[4]}
    i = s32[7,1] parameter(1)
    g = f32[7] gather(x, i), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0},
      start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,1}
    ROOT s = f32[7,5] scatter(x, i, g), update_window_dims={}, inserted_window_dims={1},
      scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=1,
      to_apply=sum)")
            .empty());
}

TEST_CASE("a scatter-add of many split updates gives partial sums") {
  CHECK(indexing_collectives(concat(R"(
    table = f32[4,8] parameter(0), sharding={replicated}
    ids = s32[61] parameter(1), sharding={devices=[4]<=[4]}
    rows = f32[61,8] parameter(2), sharding={devices=[4,1]<=[4]}
    ROOT s = f32[4,8] scatter(table, ids, rows), to_apply=sum, )",
                                    into_rows)) == "all-reduce f32[4,8]");
}

TEST_CASE("a scatter of several arrays updates their owners in order") {
  CHECK(indexing_collectives(concat(R"(
    a = f32[5,8] parameter(0), sharding={devices=[2,2]<=[4]}
    b = s32[5,8] parameter(1)
    ids = s32[9] parameter(2), sharding={replicated}
    u = f32[9,8] parameter(3)
    v = s32[9,8] parameter(4)
    ROOT s = (f32[5,8], s32[5,8]) scatter(a, b, ids, u, v), to_apply=both, )",
                                    into_rows),
                             R"(both {
    a = f32[] parameter(0)
    b = s32[] parameter(1)
    u = f32[] parameter(2)
    v = s32[] parameter(3)
    d = s32[] subtract(v, b)
    ROOT t = (f32[], s32[]) tuple(u, d)
  }
  )")
            .empty());
}

}  // namespace tessera::testing::indexing_test
