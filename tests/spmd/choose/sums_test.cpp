// The contract of docs/reference/floating-point.md. Each program's sums are exact in any grouping, so there is
// one right value. Its parts are large and cancel, so finishing a sum late, or in too narrow a type, misses that value.

#include <algorithm>
#include <cmath>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/spmd/partition.hpp>

#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::sums_test {
namespace {

std::string typed(std::string source, std::string_view type) {
  for (std::size_t at = source.find('T'); at != std::string::npos; at = source.find('T', at + 1)) {
    if (source[at + 1] == '[') source.replace(at, 1, type);
  }
  return source;
}

/// %x is T[16,4] with these four numbers in each row, and %w is T[4,16] of `weight`. Two devices share the four.
std::string with_terms(std::string_view type, std::string_view terms, int weight, std::string_view rest,
                       std::string_view computations = "") {
  const text source = concat(R"(HloModule m, num_partitions=2
    sum { a = T[] parameter(0) b = T[] parameter(1) ROOT c = T[] add(a, b) }
    )",
                             computations, R"(
    ENTRY e {
      zero = T[] constant(0)
      terms = T[4] constant({)",
                             terms, R"(})
      rows = T[16,4] broadcast(terms), dimensions={1}
      x = T[16,4] opt-barrier(rows), sharding={devices=[1,2]<=[2]}
      weight = T[] constant()",
                             weight, R"()
      weights = T[4,16] broadcast(weight), dimensions={}
      w = T[4,16] opt-barrier(weights), sharding={devices=[2,1]<=[2]}
      )",
                             rest, "\n}");
  return typed(std::string(source.view()), type);
}

constexpr std::string_view dot_line = "d = T[16,16] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";

/// The operands here are so small that gathering them would be cheaper than the split sums that are being tested.
spmd_options with_split_sums(spmd_options options) {
  options.chooses_for_whole_program = false;
  return options;
}

/// The one value of all the result's elements, or NaN.
double value_of(std::string_view source, const spmd_options& options = {}) {
  const std::vector<double> values = unwrap(partitioned_values(source, with_split_sums(options)));
  return std::ranges::count(values, values[0]) == std::ssize(values) ? values[0] : NAN;
}

std::string collectives_in(std::string_view source, const spmd_options& options = {}) {
  return collectives_of(unwrap(partition(unwrap(hlo::parse(source)), with_split_sums(options))).program);
}

std::string accumulation(std::string_view type, std::string_view terms, int trips) {
  const text loop = concat(R"(
    more { s = (s32[], T[16,16], T[16,4], T[4,16]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      n = s32[] constant()",
                           trips, R"()
      ROOT r = pred[] compare(i, n), direction=LT }
    step { s = (s32[], T[16,16], T[16,4], T[4,16]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      total = T[16,16] get-tuple-element(s), index=1
      x = T[16,4] get-tuple-element(s), index=2
      w = T[4,16] get-tuple-element(s), index=3
      )",
                           dot_line, R"(
      next = T[16,16] add(total, d)
      one = s32[] constant(1)
      j = s32[] add(i, one)
      ROOT t = tuple(j, next, x, w) })");
  return with_terms(type, terms, 1, R"(
      zeros = T[16,16] broadcast(zero), dimensions={}
      first = s32[] constant(0)
      start = tuple(first, zeros, x, w)
      end = (s32[], T[16,16], T[16,4], T[4,16]) while(start), condition=more, body=step
      ROOT r = T[16,16] get-tuple-element(end), index=1)",
                    loop);
}

bool sends_in_loop(std::string_view source, const spmd_options& options = {}) {
  const std::string printed =
      hlo::print(unwrap(partition(unwrap(hlo::parse(source)), with_split_sums(options))).program);
  return printed.find("all-reduce(") < printed.find("ENTRY");
}

}  // namespace

TEST_CASE("a loop adds finished sums, unless they are integers or it may reassociate") {
  CHECK(value_of(accumulation("f32", "1000000, 0, -999999, 0", 1000)) == 1000);
  CHECK(value_of(accumulation("bf16", "100, 0, -99, 0", 200)) == 200);
  CHECK(value_of(accumulation("f16", "1000, 0, -999, 0", 200)) == 200);
  CHECK(sends_in_loop(accumulation("f32", "1, 2, 3, 4", 9)));
  CHECK(!sends_in_loop(accumulation("s32", "1, 2, 3, 4", 9)));
  for (const std::string_view type : {"f32", "bf16", "f16"}) {
    CHECK(!sends_in_loop(accumulation(type, "1, 2, 3, 4", 9), {.reassociate = true}));
    CHECK(value_of(accumulation(type, "1, 2, 3, 4", 9), {.reassociate = true}) == 90);
  }
  // Even then the parts of a narrow type do not overflow.
  CHECK(value_of(accumulation("f16", "1000, 0, -999, 0", 200), {.reassociate = true}) == 200);
}

TEST_CASE("a sum is finished before a negation, a difference or a second reduction") {
  const auto inverted = [](std::string_view middle) {
    return with_terms("f32", "1, 0, -1, 0", 1, concat(dot_line, middle, R"(
      one = T[] constant(1)
      ones = T[16,16] broadcast(one), dimensions={}
      ROOT q = T[16,16] divide(ones, n))"));
  };
  CHECK(value_of(inverted("n = T[16,16] negate(d)")) == -INFINITY);
  const text reduced = concat(dot_line, "ROOT r = T[] reduce(d, zero), dimensions={0,1}, to_apply=sum");
  CHECK(value_of(with_terms("f32", "1000000, 0, -999999, 0", 1, reduced)) == 256);
  CHECK(value_of(with_terms("f16", "1000, 0, -999, 0", 1, reduced)) == 256);
  CHECK(collectives_in(with_terms("f32", "1, 2, 3, 4", 1, reduced), {.reassociate = true}) == "all-reduce f32[]");
  CHECK(collectives_in(with_terms("s32", "1, 2, 3, 4", 1, reduced)) == "all-reduce s32[]");
}

TEST_CASE("up to eight sums that are added share one all-reduce") {
  const auto all_reduces = [](int count, const spmd_options& options = {}) {
    text lines;
    for (int index = 0; index < count; ++index) {
      lines << 'w' << index << " = T[4,16] opt-barrier(w)\n"
            << (index == 0 ? 's' : 'd') << index << " = T[16,16] dot(x, w" << index
            << "), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";
      if (index > 0) lines << 's' << index << " = T[16,16] add(s" << index - 1 << ", d" << index << ")\n";
    }
    return std::ranges::count(collectives_in(with_terms("f32", "1, 2, 3, 4", 1, lines), options), '[');
  };
  CHECK(all_reduces(8) == 1);
  CHECK(all_reduces(9) == 2);
  CHECK(all_reduces(20, {.reassociate = true}) == 1);
}

TEST_CASE("the parts of every kind of narrow sum neither overflow nor vanish") {
  constexpr std::string_view sums[] = {
      dot_line,
      "r = T[16] reduce(x, zero), dimensions={1}, to_apply=sum",
      "r = T[16,1] reduce-window(x, zero), window={size=1x4}, to_apply=sum",
      "d = T[16,16] convolution(x, w), dim_labels=bf_io->bf",
      R"(d = T[16,16] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
         t = T[16,16] transpose(d), dimensions={1,0}
         r = T[256] reshape(t), sharding={devices=[2]<=[2]})",
      R"(sizes = s32[1] constant({16})
         one_group = T[1,4,16] reshape(w)
         d = T[16,16] ragged-dot(x, one_group, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0})",
      R"(v = T[16,4] transpose(w), dimensions={1,0}
         scales = T[16,2] broadcast(weight), dimensions={}
         d = T[16,16] custom-call(x, v, scales, scales), custom_call_target="__op$block_scaled_dot")",
  };
  for (const std::string_view lines : sums) {
    CAPTURE(lines);
    CHECK(value_of(with_terms("f16", "40000, 40000, -40000, -39936", 1, lines)) == 64);
    CHECK(value_of(with_terms("f8e4m3fn", "448, 448, -448, -416", 1, lines)) == 32);
    const spmd_options in_a_ring{.windowed_einsum = {.min_circulating_bytes = 0}};
    CHECK(value_of(with_terms("f16", "40000, 40000, -40000, -39936", 1, lines), in_a_ring) == 64);
  }
  CHECK(value_of(with_terms("f16", "40000, 40000, -40000, -39936", 1, R"(
    totals = T[16,4] reduce-window(x, zero), window={size=1x4 pad=0_0x3_0}, to_apply=sum
    r = T[16,1] slice(totals), slice={[0:16], [3:4]})")) == 64);
  CHECK(value_of(R"(HloModule m, num_partitions=8
    ENTRY e {
      a = f8e4m3fn[] constant(0.03125)
      b = f8e4m3fn[1,8] broadcast(a), dimensions={}
      x = f8e4m3fn[1,8] opt-barrier(b), sharding={devices=[1,8]<=[8]}
      ROOT d = f8e4m3fn[1,1] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    })") == 0.0078125);
}

TEST_CASE("a narrow sum by a reducer of the program's own does not overflow on one tile") {
  CHECK(value_of(with_terms("f16", "-30000, -30000, 40000, 40000", 1,
                            "r = (T[16], T[16]) reduce(x, x, zero, zero), dimensions={1}, to_apply=both", R"(
    both { a = T[] parameter(0) b = T[] parameter(1) c = T[] parameter(2) d = T[] parameter(3)
      e = T[] add(a, c) f = T[] add(b, d) ROOT t = tuple(e, f) })")) == 20000);
}

TEST_CASE("the updates that devices share out are added in a wide type") {
  CHECK(value_of(with_terms("f16", "40000, 40000, -40000, -39936", 1, R"(
    into = T[1] broadcast(zero), dimensions={}
    first = s32[] constant(0)
    at = s32[16,4,1] broadcast(first), dimensions={}, sharding={devices=[1,2,1]<=[2]}
    r = T[1] scatter(into, at, x), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=2, to_apply=sum)")) ==
        1024);
}

TEST_CASE("parts travel in f32 if they are narrower than bf16") {
  CHECK(collectives_in(with_terms("f16", "1, 2, 3, 4", 1, dot_line)) == "all-reduce f32[16,16]");
  CHECK(collectives_in(with_terms("bf16", "1, 2, 3, 4", 1, dot_line)) == "all-reduce bf16[16,16]");
  CHECK(collectives_for(R"(
    p = f16[8] parameter(0), sharding={devices=[1,4]<=[4] last_tile_dims={unreduced}}
    ROOT r = f16[8] copy(p), sharding={replicated})",
                        {.devices = 4}) == "all-reduce f32[8]");
}

TEST_CASE("the fifth operand of a block-scaled dot multiplies the finished sum") {
  CHECK(value_of(with_terms("f32", "3, 0, -2, 0", 1, R"(
    v = T[16,4] transpose(w), dimensions={1,0}
    scales = T[16,2] broadcast(weight), dimensions={}
    huge = T[] constant(inf)
    d = T[16,16] custom-call(x, v, scales, scales, huge), custom_call_target="__op$block_scaled_dot")")) == INFINITY);
}

TEST_CASE("copies of a tile add their parts in one order") {
  // The devices that are to hold the three tiles come in another order in each of the two groups that sum.
  const auto source = [](std::string_view type) {
    return typed(R"(
      x = T[3,9] parameter(0), sharding={devices=[3,1,2]1,2,0,5,3,4 last_tile_dim_replicate}
      w = T[3] parameter(1), sharding={devices=[3,2]1,2,0,5,3,4 last_tile_dim_replicate}
      y = T[9] dot(x, w), lhs_contracting_dims={0}, rhs_contracting_dims={0}, sharding={replicated}
      ROOT z = T[9] abs(y), sharding={devices=[3,2]0,2,1,4,3,5 last_tile_dim_replicate})",
                 type);
  };
  CHECK(collectives_for(source("s32"), {.devices = 6}) == "reduce-scatter s32[3]");
  CHECK(collectives_for(source("f32"), {.devices = 6}) == "all-reduce f32[9]");
}

}  // namespace tessera::testing::sums_test
