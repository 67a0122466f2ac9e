// Choices that only pay together, by bytes, by time and within memory.

#include <tessera/cost/built_in_machines.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/report/explain.hpp>
#include <tessera/spmd/partition.hpp>

#include "cost_model.hpp"
#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::whole_program_test {

constexpr std::string_view matmul = ", lhs_contracting_dims={1}, rhs_contracting_dims={0}";

std::int64_t bytes_of(std::string_view source, const spmd_options& options = {}) {
  return cost_model(unwrap(partition_and_check(source, options))).total().bytes;
}

report::explanation explained(std::string_view source, const spmd_options& options = {}) {
  return unwrap(report::explain(unwrap(hlo::parse(source)), options));
}

TEST_CASE("several products share one gather") {
  text lines("x = f32[32,16] parameter(0), sharding={devices=[4,1]<=[4]}\n");
  text results;
  for (int index = 1; index <= 8; ++index) {
    lines << 'w' << index << " = f32[16,16] parameter(" << index << "), sharding={devices=[1,4]<=[4]}\n";
    lines << 'y' << index << " = f32[32,16] dot(x, w" << index << ')' << matmul << '\n';
    results << (index > 1 ? ", y" : "y") << index;
  }
  lines << "ROOT all = " << tuple_shape(std::vector(8, array_shape(element_type::f32, {32, 16}))) << " tuple("
        << results << ')';
  CHECK(collectives_for(lines.view()) == "all-gather f32[32,16]");
  CHECK(bytes_of(module_of(lines.view()), {.chooses_for_whole_program = false}) == 8 * 768);
}

/// x = x xT x, for `steps` steps, on stacked matrices.
std::string newton_schulz(const extents& sizes, std::string_view tiles, int steps) {
  const shape stack = array_shape(element_type::f32, sizes);
  const shape square = array_shape(element_type::f32, {sizes[0], sizes[1], sizes[1]});
  text lines = concat("x0 = ", stack, " parameter(0), sharding=", tiles, '\n');
  for (int step = 0; step < steps; ++step) {
    lines << 'a' << step << " = " << square << " dot(x" << step << ", x" << step
          << "), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={0}, rhs_contracting_dims={2}\n"
          << 'p' << step << " = " << stack << " dot(a" << step << ", x" << step
          << "), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={0}, rhs_contracting_dims={1}\n"
          << 'x' << step + 1 << " = " << stack << " sign(p" << step << ')'
          << (step + 1 == steps ? concat(", sharding=", tiles) : text()) << '\n';
  }
  return module_of(lines.view());
}

TEST_CASE("a chain of products is resharded once, to a split that none of its arrays has") {
  const hlo::module split = unwrap(partition_and_check(newton_schulz({4, 8, 16}, "{devices=[1,4,1]<=[4]}", 3)));
  CHECK(cost_model(split).total().bytes == 2 * 384);
}

TEST_CASE("large products repeat no arithmetic to save bytes") {
  const std::string source = newton_schulz({32, 4096, 14336}, "{devices=[1,16,4]<=[64]}", 5);
  CHECK(explained(source).redundant_flops == 0);
  CHECK(explained(source, {.machine = cost::built_in_machine("h100")}).redundant_flops == 0);
}

TEST_CASE("what is about to be gathered is not split") {
  CHECK(collectives_for(R"(
      keys = s32[16] parameter(0), sharding={devices=[4]<=[4]}
      table = f32[16,8] parameter(1), sharding={replicated}
      ids = s32[16] abs(keys)
      rows = f32[16,8] gather(table, ids), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,8}
      doubled = f32[16,8] add(rows, rows)
      ROOT y = f32[16,8] negate(doubled), sharding={replicated})") == "all-gather s32[16]");
}

TEST_CASE("a short operand is not made into a long result that is then split") {
  for (const std::string_view op :
       {"concatenate(x, x, x, x, x, x, x, x), dimensions={0}", "pad(x, one), padding=9_16_1x0_0"}) {
    const hlo::module split = unwrap(partition_and_check(module_of(
        concat("x = f32[4,8] parameter(0), sharding={replicated}\n one = f32[] constant(1)\n long = f32[32,8] ", op,
               "\n ROOT y = f32[32,8] negate(long), sharding={devices=[8,1]<=[8]}"))));
    CHECK(collectives_of(split).empty());
    for (const hlo::instruction_id id : split.instructions(split.entry()))
      CHECK(split.shape_of(id).element_count() < 16 * 8);
  }
}

/// A loop of 8 trips that adds `scaled`, which is made of the partial sum `g`, to a total that ends up as `tiles` says.
std::string accumulation(std::string_view scaled, std::string_view tiles) {
  constexpr std::string_view state = "(s32[], f32[8,8], f32[512,8])";
  const text opening = concat(" {\n t = ", state, " parameter(0)\n i = s32[] get-tuple-element(t), index=0\n");
  return std::string(
      concat("HloModule loop\nmore", opening,
             " n = s32[] constant(8)\n ROOT less = pred[] compare(i, n), direction=LT\n}\nstep", opening, R"(
      total = f32[8,8] get-tuple-element(t), index=1
      x = f32[512,8] get-tuple-element(t), index=2
      g = f32[8,8] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
      count = f32[] constant(8)
      counts = f32[8,8] broadcast(count), dimensions={}
      scaled = f32[8,8] )",
             scaled, R"(
      sum = f32[8,8] add(total, scaled)
      one = s32[] constant(1)
      j = s32[] add(i, one)
      ROOT next = )",
             state, R"( tuple(j, sum, x)
    }
    ENTRY main {
      x = f32[512,8] parameter(0), sharding={devices=[4,1]<=[4]}
      zero = s32[] constant(0)
      nothing = f32[] constant(0)
      zeros = f32[8,8] broadcast(nothing), dimensions={}
      first = )",
             state, " tuple(zero, zeros, x)\n last = ", state, R"( while(first), condition=more, body=step
      ROOT total = f32[8,8] get-tuple-element(last), index=1, sharding=)",
             tiles, "\n}")
          .view());
}

TEST_CASE("under reassociate a sum stays unreduced through scaling, and into a split result") {
  for (const std::string_view scaled : {"divide(g, counts)", "multiply(counts, g)"}) {
    CHECK(bytes_of(accumulation(scaled, "{replicated}"), {.reassociate = true}) == 384);
    CHECK(bytes_of(accumulation(scaled, "{devices=[4,1]<=[4]}"), {.reassociate = true}) == 192);
    CHECK(bytes_of(accumulation(scaled, "{devices=[4,1]<=[4]}")) == 8 * 192);
  }
  CHECK(bytes_of(accumulation("maximum(g, counts)", "{devices=[4,1]<=[4]}"), {.reassociate = true}) == 8 * 192);
}

TEST_CASE("a machine decides which of two gathers is cheaper") {
  // The product is split along the hosts' digit (2:4) or the other (4:1), whichever is not gathered.
  const std::string source =
      module_of(concat(R"(
      x = f32[512,256] parameter(0), sharding={devices=[1,2,4]<=[8] last_tile_dim_replicate}
      w = f32[256,512] parameter(1), sharding={devices=[1,4,2]<=[2,4]T(1,0) last_tile_dim_replicate}
      ROOT y = f32[512,512] dot(x, w))",
                       matmul, ", sharding={devices=[1,4,2]<=[2,4]T(1,0) last_tile_dim_replicate}"));
  const cost::machine hosts{.flops = {{"f32", 1e14}}, .memory_bandwidth = 1e12, .links = {4, {1e11, 0}, {1e9, 0}}};
  const hlo::module by_bytes = unwrap(partition(unwrap(hlo::parse(source)))).program;
  const double before = unwrap(report::explain_partitioned(by_bytes, {}, hosts)).time->collectives;
  // Four devices of a host want the same half of x, and now each fetches a quarter of it.
  CHECK(before == doctest::Approx(512 * 128 * 4 / 1e9));
  CHECK(explained(source, {.machine = hosts}).time->collectives == doctest::Approx(before / 4));
  unwrap(partition_and_check(source, {.machine = hosts}));
}

/// Four layers forwards and backwards, whose weights are gathered.
std::string sharded_layers() {
  text lines("h0 = f32[512,64] parameter(0), sharding={devices=[8,1]<=[8]}\n");
  constexpr std::string_view rows = ", sharding={devices=[8,1]<=[8]}\n";
  for (int layer = 1; layer <= 4; ++layer) lines << 'w' << layer << " = f32[64,64] parameter(" << layer << ')' << rows;
  for (int step = 1; step <= 8; ++step) {
    lines << 'p' << step << " = f32[512,64] dot(h" << step - 1 << ", w" << (step <= 4 ? step : 9 - step) << ')'
          << matmul << rows;
    lines << 'h' << step << " = f32[512,64] sign(p" << step << ')' << rows;
  }
  return module_of(lines.view());
}

TEST_CASE("within a memory limit weights are gathered again, and then not gathered whole") {
  const std::string source = sharded_layers();
  const report::explanation free = explained(source);
  CHECK(free.collectives.size() == 4);
  CHECK(explained(source, {.memory = report::within_memory(free.memory->peak_bytes)}).bytes == free.bytes);

  std::int64_t peak = free.memory->peak_bytes;
  const spmd_options tight{.memory = report::within_memory(peak - 1)};
  const report::explanation thrifty = explained(source, tight);
  CHECK(thrifty.memory->peak_bytes <= peak - (2 * 64 * 64 * 4));
  CHECK(thrifty.collectives.size() == 7);
  unwrap(partition_and_check(source, tight));

  const result<partition_result> refused =
      partition(unwrap(hlo::parse(source)), {.memory = report::within_memory(1000)});
  CHECK(fails_with(refused, "more than the limit of 1000; arguments take 24576, and the largest arrays are %"));
}

}  // namespace tessera::testing::whole_program_test
