// Ops that are restated so that their tiles stay in place.

#include <tessera/hlo/parse.hpp>
#include <tessera/spmd/partition.hpp>

#include "cost_model.hpp"
#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::restate_test {

constexpr std::string_view rows = ", sharding={devices=[4,1]<=[4]}\n";
constexpr std::string_view columns = ", sharding={devices=[1,4]<=[4]}\n";

/// `wrapped` is 0 to 15, by way of JAX's wrapping of negative indices.
constexpr std::string_view arange = R"(
    count = s32[16,1] iota(), iota_dimension=0
    size = s32[] constant(16)
    sizes = s32[16,1] broadcast(size), dimensions={}
    back = s32[16,1] subtract(count, sizes)
    is_negative = pred[16,1] compare(back, count), direction=LT
    around = s32[16,1] add(back, sizes)
    wrapped = s32[16,1] select(is_negative, around, back)
)";

program_cost cost_of(std::string_view source, const spmd_options& options = {}) {
  return cost_model(unwrap(partition_and_check(source, options))).total();
}

TEST_CASE("an arange over split rows is a batching dimension") {
  const text start = concat(arange, "x = f32[16,8] parameter(0)", rows, "labels = s32[16,1] parameter(1)", rows,
                            "both = s32[16,2] concatenate(wrapped, labels), dimensions={1}\n",
                            "picked = f32[16] gather(x, both), offset_dims={}, collapsed_slice_dims={0,1}, "
                            "start_index_map={0,1}, index_vector_dim=1, slice_sizes={1,1}\n");
  CHECK(collectives_for(start.view()).empty());
  CHECK(
      collectives_for(
          concat(start, "zero = f32[] constant(0)\n zeros = f32[16,8] broadcast(zero), dimensions={}\n",
                 "ROOT y = f32[16,8] scatter(zeros, both, picked), update_window_dims={}, inserted_window_dims={0,1}, "
                 "scatter_dims_to_operand_dims={0,1}, index_vector_dim=1, to_apply=%sum",
                 rows))
          .empty());
  CHECK_FALSE(collectives_for(start.view(), {.restates_ops = false}).empty());
}

TEST_CASE("an arange is known at any length") {
  const std::string source = module_of(R"(
    x = f32[67108864] parameter(0), sharding={devices=[4]<=[4]}
    count = s32[33554432,1] iota(), iota_dimension=0
    even = s32[33554432,1] add(count, count)
    ROOT y = f32[33554432] gather(x, even), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},
      index_vector_dim=1, slice_sizes={1}, sharding={devices=[4]<=[4]})");
  CHECK(collectives_of(unwrap(partition(unwrap(hlo::parse(source)))).program).empty());
}

TEST_CASE("indices that wrap around are not taken for a progression") {
  CHECK(partition_and_check(module_of(R"(
    x = f32[120] parameter(0), sharding={devices=[4]<=[4]}
    count = s8[100,1] iota(), iota_dimension=0
    twice = s8[100,1] add(count, count)
    ROOT y = f32[100] gather(x, twice), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0},
      index_vector_dim=1, slice_sizes={1})")));
}

TEST_CASE("wide rows are not moved for the sake of one element of each") {
  const text entry = concat(arange, "x = f32[16,512] parameter(0)", rows, "labels = s32[16,1] parameter(1)", rows, R"(
    back_to_front = s32[16,1] reverse(wrapped), dimensions={0}
    both = s32[16,2] concatenate(back_to_front, labels), dimensions={1}
    ROOT y = f32[16] gather(x, both), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={0,1},
      index_vector_dim=1, slice_sizes={1,1})");
  CHECK(cost_of(module_of(entry.view())).bytes < 512);
}

TEST_CASE("a take at constant indices sends only what another tile has") {
  const auto bytes_for = [](std::string_view table, int count) {
    return cost_of(
               module_of(concat("x = f32[8,64] parameter(0)", rows, "ids = s32[", count, "] constant(", table, ")\n",
                                "ROOT y = f32[", count,
                                ",64] gather(x, ids), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, "
                                "index_vector_dim=1, slice_sizes={1,64}",
                                rows)))
        .bytes;
  };
  CHECK(bytes_for("{0,2,4,6}", 4) == 0);
  CHECK(bytes_for("{0,0,1,1,2,2,3,3,4,4,5,5,6,6,7,7}", 16) == 0);
  CHECK(bytes_for("{0,0,1,2,2,3,4,4,5,6,6,7}", 12) == 0);
  CHECK(bytes_for("{1,0,2,3,5,4,7,6}", 8) == 0);
  CHECK(bytes_for("{0,7,1,6,2,5,3,4}", 8) == 2 * 256);
  CHECK(bytes_for("{1,2,3,4,5,6,7,99}", 8) == 256);
}

TEST_CASE("an interior or strided update stays in its tiles") {
  const text start = concat("x = f32[16,16] parameter(0), sharding={devices=[2,2]<=[4]}\n");
  CHECK(collectives_for(concat(start, R"(
      inner = f32[14,14] slice(x), slice={[1:15], [1:15]}
      one = s32[] constant(1)
      ones = s32[2] broadcast(one), dimensions={}
      ROOT y = f32[16,16] scatter(x, ones, inner), update_window_dims={0,1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0,1}, index_vector_dim=0, to_apply=%sum)"))
            .empty());
  CHECK(collectives_for(concat(start, R"(
      half = f32[8,16] parameter(1), sharding={devices=[2,2]<=[4]}
      count = s32[8] iota(), iota_dimension=0
      even = s32[8] add(count, count)
      ROOT y = f32[16,16] scatter(x, even, half), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=%max)"))
            .empty());
}

TEST_CASE("flattening a split inner dimension moves nothing") {
  const program_cost spent = cost_of(module_of(R"(
      x = f32[4,8,4] parameter(0), sharding={devices=[2,2,1]<=[4]}
      w = f32[4,4] parameter(1), sharding={replicated}
      tokens = f32[32,4] reshape(x)
      h = f32[32,4] dot(tokens, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      positive = f32[32,4] abs(h)
      ROOT y = f32[4,8,4] reshape(positive), sharding={devices=[2,2,1]<=[4]})"));
  CHECK(spent.bytes == 0);
  CHECK(spent.flops == 2 * 8 * 4 * 4);
}

/// A projection to queries of 16 columns, and keys and values of 8.
std::string fused_projection(int tokens, int width) {
  const auto cut = [&](std::string_view name, int start, int limit) {
    return concat(name, " = f32[", tokens, ',', limit - start, "] slice(all), slice={[0:", tokens, "], [", start, ':',
                  limit, "]}", columns);
  };
  return module_of(concat("x = f32[", tokens, ',', width, "] parameter(0), sharding={replicated}\n w = f32[", width,
                          ",32] parameter(1)", columns, "all = f32[", tokens,
                          ",32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n", cut("q", 0, 16),
                          cut("k", 16, 24), cut("v", 24, 32), "ROOT parts = (f32[", tokens, ",16], f32[", tokens,
                          ",8], f32[", tokens, ",8]) tuple(q, k, v)"));
}

TEST_CASE("a fused projection regroups its weight or its result, whichever is smaller") {
  const std::int64_t small = cost_of(fused_projection(4, 256)).bytes;
  CHECK(small == cost_of(fused_projection(4, 256), {.restates_ops = false}).bytes);
  CHECK(cost_of(fused_projection(256, 4)).bytes <= small);
}

/// A loop of 4 trips over the state (i, `carried`, `read`), whose body makes `next` of `old` and `x`.
std::string loop_of(const shape& carried, const shape& read, std::string_view tiles, std::string_view body) {
  const shape state = tuple_shape({array_shape(element_type::s32), carried, read});
  const text opening = concat(" {\n t = ", state, " parameter(0)\n i = s32[] get-tuple-element(t), index=0\n");
  return std::string(
      concat("HloModule loop\nmore", opening,
             " n = s32[] constant(4)\n ROOT less = pred[] compare(i, n), direction=LT\n}\nstep", opening,
             " old = ", carried, " get-tuple-element(t), index=1\n x = ", read,
             " get-tuple-element(t), index=2\n zero = s32[] constant(0)\n", body,
             "\n one = s32[] constant(1)\n j = s32[] add(i, one)\n ROOT all = ", state,
             " tuple(j, next, x)\n}\nENTRY main {\n x = ", read, " parameter(0), sharding=", tiles,
             "\n zero = s32[] constant(0)\n nothing = f32[] constant(0)\n zeros = ", carried,
             " broadcast(nothing), dimensions={}\n first = ", state, " tuple(zero, zeros, x)\n last = ", state,
             " while(first), condition=more, body=step\n ROOT y = ", carried, " get-tuple-element(last), index=1\n}")
          .view());
}

TEST_CASE("microbatches of a split batch are split too") {
  const auto cost_with = [](int stride) {
    return cost_of(loop_of(array_shape(element_type::f32, {4, 4}), array_shape(element_type::f32, {48, 4}),
                           "{devices=[4,1]<=[4]}", concat("stride = s32[] constant(", stride, R"()
        start = s32[] multiply(i, stride)
        some = f32[12,4] dynamic-slice(x, start, zero), dynamic_slice_sizes={12,4}
        g = f32[4,4] dot(some, some), lhs_contracting_dims={0}, rhs_contracting_dims={0}
        next = f32[4,4] add(old, g))")),
                   {.reassociate = true});
  };
  // One all-to-all of the batch, and one all-reduce of the sum.
  CHECK(cost_with(12).bytes == 144 + 96);
  CHECK(cost_with(12).flops == 2 * 48 * 4 * 4 / 4);
  // Where slices may overlap, it is at worst a reduce-scatter from their owners in each trip.
  CHECK(cost_with(11).bytes <= (4 * 144) + 96);
  CHECK(cost_with(11).flops == cost_with(12).flops);
}

TEST_CASE("microbatches that a reshape stacks are split, whatever their number") {
  for (const int pieces : {2, 3, 4, 6}) {
    CAPTURE(pieces);
    const text stack = concat("f32[", pieces, ',', 96 / pieces, ",8]");
    const text state = concat("(s32[], f32[8,8], ", stack, ')');
    const program_cost found =
        cost_of(concat("HloModule m\n more {\n s = ", state, R"( parameter(0)
          i = s32[] get-tuple-element(s), index=0
          n = s32[] constant()",
                       pieces, R"()
          ROOT less = pred[] compare(i, n), direction=LT
        }
        trip {
          s = )",
                       state, R"( parameter(0)
          i = s32[] get-tuple-element(s), index=0
          old = f32[8,8] get-tuple-element(s), index=1
          x = )",
                       stack, R"( get-tuple-element(s), index=2
          zero = s32[] constant(0)
          one = s32[] constant(1)
          some = f32[1,)",
                       96 / pieces, ",8] dynamic-slice(x, i, zero, zero), dynamic_slice_sizes={1,", 96 / pieces, R"(,8}
          g = f32[8,8] dot(some, some), lhs_contracting_dims={0,1}, rhs_contracting_dims={0,1}
          next = f32[8,8] add(old, g)
          j = s32[] add(i, one)
          ROOT t = )",
                       state, R"( tuple(j, next, x)
        }
        ENTRY main {
          batch = f32[96,8] parameter(0))",
                       rows, R"(
          sum = f32[8,8] parameter(1), sharding={replicated}
          x = )",
                       stack, R"( reshape(batch)
          zero = s32[] constant(0)
          first = )",
                       state, R"( tuple(zero, sum, x)
          last = )",
                       state, R"( while(first), condition=more, body=trip
          ROOT y = f32[8,8] get-tuple-element(last), index=1
        })")
                    .view(),
                {.reassociate = true});
    CHECK(found.flops == 2 * 96 * 8 * 8 / 4);
    // A tile of the batch travels twice at most, and then the sum is reduced once.
    CHECK(found.bytes <= (2 * 768) + 384);
  }
}

TEST_CASE("a stack that a loop fills is split as the one that it reads") {
  const shape stack = array_shape(element_type::f32, {4, 8, 8});
  const hlo::module split = unwrap(partition_and_check(loop_of(stack, stack, "{devices=[1,4,1]<=[4]}", R"(
      w = f32[1,8,8] dynamic-slice(x, i, zero, zero), dynamic_slice_sizes={1,8,8}
      g = f32[1,8,8] dot(w, w), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={1}
      next = f32[4,8,8] dynamic-update-slice(old, g, i, zero, zero))")));
  CHECK(split.shape_of(split.root(split.entry())).sizes == extents{4, 2, 8});
  CHECK(cost_model(split).total().bytes == 4 * 192);
}

}  // namespace tessera::testing::restate_test
