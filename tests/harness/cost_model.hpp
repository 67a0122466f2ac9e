// What a per-device program costs one device, worked out apart from the partitioner's own prices.
//
// Bytes are those received, by the ring model. With groups of g, an all-gather receives (g-1)/g of its result, a
// reduce-scatter or an all-to-all (g-1)/g of its operand, and an all-reduce twice that. FLOPs are those of dots and
// convolutions, two for each multiply-add. A conditional costs its dearest branch, and a loop its body on each trip.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include <tessera/hlo/module.hpp>

namespace tessera::testing {

struct program_cost {
  std::int64_t bytes = 0;
  std::int64_t flops = 0;
};

class cost_model {
 public:
  explicit cost_model(const hlo::module& program) : program_(program) {}

  [[nodiscard]] program_cost total() const { return of(program_.entry()); }

 private:
  using id = hlo::instruction_id;

  [[nodiscard]] program_cost of(hlo::computation_id computation) const {
    program_cost sum;
    for (const id each : program_.instructions(computation)) {
      program_cost dearest;
      for (const hlo::computation_id callee : program_.callees(each)) {
        const program_cost inner = of(callee);
        dearest = {std::max(dearest.bytes, inner.bytes), std::max(dearest.flops, inner.flops)};
      }
      const std::int64_t times = program_.opcode_of(each) == opcode::while_ ? trips(each) : 1;
      sum.bytes += bytes(each) + times * dearest.bytes;
      sum.flops += flops(each) + times * dearest.flops;
    }
    return sum;
  }

  template <class Collective>
  [[nodiscard]] std::int64_t others_share(id collective, std::int64_t whole) const {
    const replica_groups& groups = program_.op_of(collective).as<Collective>().replica_groups;
    const std::int64_t size = groups.empty() ? program_.header.num_partitions.value_or(1) : groups.group_size(0);
    return (whole * (size - 1) + size - 1) / size;
  }

  [[nodiscard]] std::int64_t bytes_of(id value) const {
    std::int64_t sum = 0;
    for (const shape* leaf : leaves(program_.shape_of(value))) sum += leaf->byte_size();
    return sum;
  }

  [[nodiscard]] std::int64_t bytes(id each) const {
    std::int64_t given = 0;
    for (const id operand : program_.operands(each)) given += bytes_of(operand);
    switch (program_.opcode_of(each)) {
      case opcode::all_gather: return others_share<all_gather_op>(each, bytes_of(each));
      case opcode::all_reduce: return others_share<all_reduce_op>(each, 2 * given);
      case opcode::reduce_scatter: return others_share<reduce_scatter_op>(each, given);
      case opcode::all_to_all: return others_share<all_to_all_op>(each, given);
      default: return is_collective(program_.opcode_of(each)) ? bytes_of(each) : 0;
    }
  }

  [[nodiscard]] std::int64_t flops(id each) const {
    std::int64_t terms = 1;
    if (const auto* dot = program_.op_of(each).get_if<dot_op>()) {
      for (const int dim : dot->lhs_contracting_dims) terms *= program_.shape_of(program_.operands(each)[0])[dim];
    } else if (const auto* convolution = program_.op_of(each).get_if<convolution_op>()) {
      const shape& kernel = program_.shape_of(program_.operands(each)[1]);
      terms = kernel.element_count() / std::max<std::int64_t>(kernel[convolution->dim_labels.kernel_output_feature], 1);
    } else {
      return 0;
    }
    return 2 * terms * program_.shape_of(each).element_count();
  }

  [[nodiscard]] std::optional<std::int32_t> s32_constant(id value) const {
    const auto* constant = program_.op_of(value).get_if<constant_op>();
    if (constant == nullptr || !compatible(program_.shape_of(value), array_shape(element_type::s32))) return {};
    std::int32_t number = 0;
    std::memcpy(&number, constant->bytes.data(), sizeof number);
    return number;
  }

  /// JAX's counted loops go up by one from a constant to a constant. Any other is taken to make 10 trips.
  [[nodiscard]] std::int64_t trips(id loop) const {
    constexpr std::int64_t guess = 10;
    const id test = program_.root(program_.callees(loop)[0]);
    const id initial = program_.operands(loop)[0];
    const auto* compare = program_.op_of(test).get_if<compare_op>();
    if (compare == nullptr || compare->direction != comparison_direction::lt) return guess;
    const auto* counter = program_.op_of(program_.operands(test)[0]).get_if<get_tuple_element_op>();
    if (counter == nullptr || program_.opcode_of(initial) != opcode::tuple) return guess;
    const auto first = s32_constant(program_.operands(initial)[static_cast<std::size_t>(counter->index)]);
    const auto limit = s32_constant(program_.operands(test)[1]);
    return first && limit ? std::max(*limit - *first, 0) : guess;
  }

  const hlo::module& program_;
};

}  // namespace tessera::testing
