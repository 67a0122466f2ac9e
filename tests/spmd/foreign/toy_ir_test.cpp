#include <cmath>

#include <tessera/hlo/print.hpp>
#include <tessera/search/adapt.hpp>
#include <tessera/spmd/adapt.hpp>
#include <tessera/spmd/lowering_site.hpp>

#include "partitioning.hpp"
#include "testing.hpp"
#include "toy_ir/adapter.hpp"

namespace tessera::testing::toy_ir_test {
using cuts = std::vector<toy::Cut>;

namespace {

constexpr toy::Cut data_rows{.dim = 0, .ways = 2, .every = 4};
constexpr toy::Cut model_rows{.dim = 0, .ways = 4, .every = 1};
constexpr toy::Cut model_columns{.dim = 1, .ways = 4, .every = 1};

/// softmax(batch x up x down), the weights split over 4 workers and the batch over 2.
toy::Function network() {
  toy::Function function{.workers = 8};
  toy::Node* batch = function.input({16, 32}, {data_rows});
  toy::Node* up = function.input({32, 64}, {model_columns});
  toy::Node* down = function.input({64, 32}, {model_rows});
  toy::Node* scores = function.apply(toy::Kind::MatMul, {function.apply(toy::Kind::MatMul, {batch, up}), down});
  function.outputs = {function.apply(toy::Kind::RowSoftmax, {scores})};
  return function;
}

result<void> row_softmax(const kernel_call& call) {
  const auto* in = static_cast<const float*>(call.operands[0]);
  auto* out = static_cast<float*>(call.results[0]);
  const std::int64_t width = call.result_shapes[0][1];
  for (std::int64_t row = 0; row < call.result_shapes[0][0]; ++row, in += width, out += width) {
    const float largest = *std::max_element(in, in + width);
    float total = 0;
    for (std::int64_t column = 0; column < width; ++column)
      total += out[column] = std::exp((in[column] - largest) / 99);
    for (std::int64_t column = 0; column < width; ++column) out[column] /= total;
  }
  return {};
}

/// Partitions the function, runs it before and after, and returns its collectives.
std::string partition_and_run(toy::Function& function) {
  const hlo::module whole = unwrap(to_hlo(function));
  unwrap(partition_in_place(function, {.devices = function.workers}));

  hlo::module per_worker = unwrap(to_hlo(function));
  const hlo::instruction_id root = per_worker.root(per_worker.entry());
  per_worker.set_sharding(root, per_worker.sharding_id_of(per_worker.operands(root)[0]));

  custom_kernels kernels;
  kernels.add("row_softmax", row_softmax);
  unwrap(compare_runs(whole, per_worker, function.workers, kernels));
  return collectives_of(per_worker);
}

}  // namespace

TEST_CASE("the toy IR is propagated in place, through its own op") {
  toy::Function function = network();
  unwrap(propagate_in_place(function));
  CHECK(function.schedule[0]->cuts == cuts{data_rows, model_columns});
  CHECK(function.schedule[2]->cuts == cuts{data_rows});
}

TEST_CASE("a search annotates the toy IR, which then splits its batch and sends nothing") {
  toy::Function function{.workers = 8};
  toy::Node* batch = function.input({4096, 32});
  batch->cuts.reset();
  toy::Node* scores = function.apply(toy::Kind::MatMul, {batch, function.input({32, 32}, {})});
  function.outputs = {function.apply(toy::Kind::RowSoftmax, {scores})};
  unwrap(search::annotate_in_place(function, {.devices = 8}));
  CHECK(batch->cuts == cuts{{.dim = 0, .ways = 8, .every = 1}});
  CHECK(partition_and_run(function).empty());
}

TEST_CASE("the toy IR gets one sum, and computes what it did") {
  toy::Function function = network();
  CHECK(partition_and_run(function) == "all-reduce f32[8,32]");
  CHECK(function.schedule.size() == 4);
  CHECK(function.schedule[2]->groups == std::vector<std::vector<int>>{{0, 1, 2, 3}, {4, 5, 6, 7}});
  CHECK(function.outputs[0]->dims == std::vector<std::int64_t>{8, 32});
}

TEST_CASE("the toy IR's own op runs on finer rows after a reduce-scatter") {
  toy::Function function = network();
  function.outputs[0]->cuts = cuts{data_rows, model_rows};
  CHECK(partition_and_run(function) == "reduce-scatter f32[2,32]");
}

TEST_CASE("an IR without all-to-all gets a gather and a slice, and a whole factor is gathered") {
  toy::Function function{.workers = 4};
  function.outputs = {function.apply(toy::Kind::RowSoftmax, {function.input({8, 8}, {model_columns})})};
  function.outputs[0]->cuts = cuts{model_rows};
  CHECK(partition_and_run(function) == "all-gather f32[8,8]");
}

TEST_CASE("a handler may lower the toy IR's own op") {
  toy::Function function = network();
  spmd_options options{.devices = function.workers};
  const auto as_doubling = [](lowering_site& site) -> result<void> {
    const array_tiling tiling = site.cheapest_tilings().results[0];
    const hlo::instruction_id tile = site.operand(0, tiling);
    site.define(0, site.make(opcode::add, std::array{tile, tile}, site.shape_of(tile)), tiling);
    return {};
  };
  options.rules.add("row_softmax", op_handler{.lower = as_doubling});
  unwrap(partition_in_place(function, options));
  CHECK(function.outputs[0]->kind == toy::Kind::Add);
  CHECK(function.outputs[0]->dims == std::vector<std::int64_t>{8, 32});
}

TEST_CASE("an op of the IR's own is deleted only if the adapter says that it is pure") {
  const auto ops_left = [](const op_description& description, std::size_t result_count) -> result<std::ptrdiff_t> {
    detail::imported_graph graph;
    const shape type = array_shape(element_type::f32, {8});
    const hlo::instruction_id x = graph.add_parameter({type, to_sharding(placement(4).split(0, {4, 1}), 1)});
    graph.add_op(description, {&x, 1}, std::vector<detail::imported_graph::typed_value>(result_count, {type}));
    graph.finish({&x, 1});
    TESSERA_TRY_ASSIGN(const partition_result split, partition(graph.program(), graph.with_rules({})));
    CHECK(collectives_of(split.program).empty() == (description.rule || description.is_pure));
    return std::ranges::count_if(split.program.instructions(split.program.entry()), [&](hlo::instruction_id id) {
      return split.program.opcode_of(id) == opcode::custom_call;
    });
  };
  CHECK(unwrap(ops_left(foreign_op("write"), 1)) == 1);
  CHECK(unwrap(ops_left(pure_op("square"), 1)) == 0);
  CHECK(fails_with(ops_left(effectful_op("write"), 1), "every device would repeat"));
  CHECK(fails_with(ops_left(foreign_op("store"), 0), "every device would repeat"));
  CHECK(unwrap(ops_left(foreign_op("store", sharding_rule().add_parallel(8, {operand_dim(0, 0)})), 0)) == 1);
}

TEST_CASE("after an error the graph is as it was") {
  toy::Function function = network();
  const std::string before = hlo::print(unwrap(to_hlo(function)));
  CHECK(fails_with(partition_in_place(function, {.devices = 4}), "names 8 devices"));
  CHECK(hlo::print(unwrap(to_hlo(function))) == before);
}

TEST_CASE("an IR without loops is told that it cannot have windowed einsum") {
  toy::Function function = network();
  CHECK(fails_with(partition_in_place(function, {.windowed_einsum = {.min_circulating_bytes = 0}}), "writes loops",
                   error_kind::unsupported));
}

}  // namespace tessera::testing::toy_ir_test
