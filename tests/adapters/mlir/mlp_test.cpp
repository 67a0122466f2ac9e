// A two-layer MLP in linalg, held against its twin in HLO.
#include <array>
#include <fstream>
#include <sstream>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/spmd/conformance.hpp>
#include <tessera/spmd/partition.hpp>

#include "mlir_testing.hpp"

namespace tessera::testing::mlp_test {
namespace {

struct split {
  std::string_view in_mlir;
  std::string_view in_hlo;
};

// On a mesh of 2 x 4.
constexpr split unsplit{"[[]]", "{replicated}"};
constexpr split rows_on_all{"[[0, 1]]", "{devices=[8,1]<=[8]}"};
constexpr split columns_on_all{"[[], [0, 1]]", "{devices=[1,8]<=[8]}"};
constexpr split rows_on_0{"[[0]]", "{devices=[2,1,4]<=[8] last_tile_dim_replicate}"};
constexpr split rows_on_1{"[[1]]", "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}"};
constexpr split columns_on_1{"[[], [1]]", "{devices=[1,4,2]<=[2,4]T(1,0) last_tile_dim_replicate}"};

struct parallelism {
  split batch;  ///< Of the input, both biases' rows and the result.
  split up;
  split down;
  std::string_view collectives;
};

/// bias + relu(1 + x up) down, so neither product starts from zero.
/// At this width, each kind of parallelism below is also the cheapest way to run its annotations.
std::string linalg_mlp(const parallelism& how) {
  return std::string(concat(R"(mesh.mesh @mesh(shape = 2x4)
    func.func @main(%x: tensor<128x8xf32>, %up: tensor<8x96xf32>, %down: tensor<96x8xf32>, %bias: tensor<128x8xf32>)
        -> tensor<128x8xf32> {
      %xs = mesh.shard %x to <@mesh, )",
                            how.batch.in_mlir, R"(> : tensor<128x8xf32>
      %ups = mesh.shard %up to <@mesh, )",
                            how.up.in_mlir, R"(> : tensor<8x96xf32>
      %downs = mesh.shard %down to <@mesh, )",
                            how.down.in_mlir, R"(> : tensor<96x8xf32>
      %biass = mesh.shard %bias to <@mesh, )",
                            how.batch.in_mlir, R"(> : tensor<128x8xf32>
      %one = arith.constant 1.0 : f32
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : tensor<128x96xf32>
      %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<128x96xf32>) -> tensor<128x96xf32>
      %hidden = linalg.matmul ins(%xs, %ups : tensor<128x8xf32>, tensor<8x96xf32>)
                              outs(%ones : tensor<128x96xf32>) -> tensor<128x96xf32>
      %active = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                                iterator_types = ["parallel", "parallel"]}
                ins(%hidden : tensor<128x96xf32>) outs(%empty : tensor<128x96xf32>) {
        ^bb0(%in: f32, %out: f32):
          %relu = arith.maximumf %in, %zero : f32
          linalg.yield %relu : f32
      } -> tensor<128x96xf32>
      %y = linalg.matmul ins(%active, %downs : tensor<128x96xf32>, tensor<96x8xf32>)
                         outs(%biass : tensor<128x8xf32>) -> tensor<128x8xf32>
      %ys = mesh.shard %y to <@mesh, )",
                            how.batch.in_mlir, R"(> : tensor<128x8xf32>
      return %ys : tensor<128x8xf32>
    })")
                         .view());
}

hlo::module hlo_mlp(const parallelism& how) {
  return unwrap(hlo::parse(concat(R"(HloModule twin, num_partitions=8
    ENTRY main {
      x = f32[128,8] parameter(0), sharding=)",
                                  how.batch.in_hlo, R"(
      up = f32[8,96] parameter(1), sharding=)",
                                  how.up.in_hlo, R"(
      down = f32[96,8] parameter(2), sharding=)",
                                  how.down.in_hlo, R"(
      bias = f32[128,8] parameter(3), sharding=)",
                                  how.batch.in_hlo, R"(
      one = f32[] constant(1)
      zero = f32[] constant(0)
      ones = f32[128,96] broadcast(one), dimensions={}
      zeros = f32[128,96] broadcast(zero), dimensions={}
      first = f32[128,96] dot(x, up), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      hidden = f32[128,96] add(ones, first)
      active = f32[128,96] maximum(hidden, zeros)
      second = f32[128,8] dot(active, down), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT y = f32[128,8] add(bias, second), sharding=)",
                                  how.batch.in_hlo, "}")));
}

/// Of the parameters, and of each product's two operands and result.
std::string local_shapes(const hlo::module& program) {
  text found;
  for (const hlo::instruction_id id : program.parameters(program.entry()))
    found << joined(program.shape_of(id).sizes) << ' ';
  for (const hlo::instruction_id id : program.instructions(program.entry())) {
    const auto* call = program.op_of(id).get_if<custom_call_op>();
    if (program.opcode_of(id) != opcode::dot && (call == nullptr || call->custom_call_target != "linalg.matmul"))
      continue;
    for (const hlo::instruction_id each : {program.operands(id)[0], program.operands(id)[1], id}) {
      found << joined(program.shape_of(each).sizes) << ' ';
    }
  }
  return std::string(found.view());
}

constexpr std::array parallelisms{
    parallelism{rows_on_all, unsplit, unsplit, ""},                                                   // Data.
    parallelism{unsplit, columns_on_all, rows_on_all, "all-reduce f32[128,8] with 0 1 2 3 4 5 6 7"},  // Tensor.
    parallelism{rows_on_all, rows_on_all, rows_on_all,                                                // Fully sharded.
                "all-gather f32[8,96] with 0 1 2 3 4 5 6 7, all-gather f32[96,8] with 0 1 2 3 4 5 6 7"},
    parallelism{rows_on_0, columns_on_1, rows_on_1, "all-reduce f32[64,8] with 0 1 2 3"}};  // Data and tensor.

TEST_CASE("an MLP gets the collectives, local shapes and values of its HLO twin") {
  for (const parallelism& how : parallelisms) {
    const checked_partition ours = partition_and_run(linalg_mlp(how));
    INFO(ours.text);
    const hlo::module twin = hlo_mlp(how);
    const hlo::module twin_split = unwrap(partition(twin)).program;
    CHECK(collectives_in(ours.program) == how.collectives);
    CHECK(collectives_in(twin_split) == how.collectives);
    CHECK(local_shapes(ours.program) == local_shapes(twin_split));
    CHECK(ours.results == run_on_small_numbers(twin, hlo::signature_of(twin, twin.entry()), 1));
  }
}

TEST_CASE("a function keeps the laws of a writable IR") {
  for (const parallelism& how : parallelisms) {
    const mlir_module module(linalg_mlp(how));
    mlir_adapter::function graph = module.graph();
    unwrap(check_conformance<ir_tier::writable>(graph));
  }
}

TEST_CASE("propagation annotates each tensor, and changes nothing that partitioning then does") {
  const mlir_module module(linalg_mlp(parallelisms.back()));
  REQUIRE(mlir::succeeded(mlir_adapter::propagate(module.main())));
  const std::string annotated = module.printed();
  INFO(annotated);
  CHECK(annotated.find("to <@mesh, [[0], [1]]> : tensor<128x96xf32>") != std::string::npos);
  CHECK(collectives_in(partition_and_run(annotated).program) == parallelisms.back().collectives);
}

TEST_CASE("the example gets one sum") {
  std::ostringstream source;
  source << std::ifstream(TESSERA_MLIR_EXAMPLE).rdbuf();
  CHECK(collectives_in(partition_and_run(source.view()).program) == "all-reduce f32[8,32] with 0 1 2 3");
}

}  // namespace
}  // namespace tessera::testing::mlp_test
