// Appends instructions to the per-device program.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/ir/writer.hpp>
#include <tessera/spmd/detail/tables.hpp>

namespace tessera::detail {

class program_writer {
 public:
  using value = hlo::instruction_id;

  program_writer(const hlo::module& source, hlo::module& output);

  // Instructions of the partitioner's own. Equal ones are made once.

  value make(const op& operation, std::span<const value> operands, const shape& result);
  value make(const op& operation, std::initializer_list<value> operands, const shape& result) {
    return make(operation, std::span(operands), result);
  }
  value make_combining(const op& operation, std::span<const value> operands, const shape& result, opcode combiner);
  std::int64_t next_channel_id() noexcept { return next_channel_id_++; }

  value tuple_element(value tuple, int index);

  /// The arrays of a value, depth first.
  small_vector<value, 4> leaves_of(value whole);

  /// The inverse: nests `leaves` in tuples as `structure` nests its own.
  value assemble(const shape& structure, std::span<const value> leaves);

  /// An array of `result`'s shape that holds `scalar` everywhere.
  value splat(value scalar, const shape& result);

  /// An instruction of the source again, with its name, attributes and callees, on other operands.
  value restate(hlo::instruction_id original, std::span<const value> operands, hlo::shape_id result);

  [[nodiscard]] const shape& shape_of(value id) const noexcept { return output_.shape_of(id); }
  [[nodiscard]] hlo::module& output() noexcept { return output_; }

 private:
  value make_once(hlo::op_id operation, std::span<const value> operands, hlo::shape_id result,
                  std::span<const hlo::computation_id> callees);
  value assemble_from(const shape& structure, const value*& next);
  hlo::computation_id combiner_computation(opcode combiner, element_type type);
  hlo::computation_id copy_computation(hlo::computation_id original);
  hlo::op_id copy_op(hlo::op_id original);

  const hlo::module& source_;
  hlo::module& output_;
  hlo::computation_id computation_;
  std::int64_t next_channel_id_ = 1;
  index_table made_;
  memo<hlo::computation_id> combiners_;
  id_vector<hlo::op_id, std::optional<hlo::op_id>> copied_ops_;
  id_vector<hlo::computation_id, std::optional<hlo::computation_id>> copied_computations_;
  std::vector<hlo::raw_attribute> kept_attributes_;
};

static_assert(op_writer<program_writer>);

}  // namespace tessera::detail
