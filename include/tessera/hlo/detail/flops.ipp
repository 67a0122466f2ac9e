#include <tessera/hlo/detail/flops.hpp>

namespace tessera::hlo::detail {

double flops_of(const module& program, instruction_id id) noexcept {
  const op& operation = program.op_of(id);
  const auto operand = [&](std::size_t index) -> const shape& { return program.shape_of(program.operands(id)[index]); };
  double terms = 1;
  const auto contract = [&](const auto& product) {
    for (const int dim : product.lhs_contracting_dims) terms *= static_cast<double>(operand(0)[dim]);
  };
  if (const auto* dot = operation.get_if<dot_op>()) {
    contract(*dot);
  } else if (const auto* ragged = operation.get_if<ragged_dot_op>()) {
    contract(*ragged);
  } else if (const auto* convolution = operation.get_if<convolution_op>()) {
    for (int dim = 0; dim < operand(1).rank(); ++dim) {
      if (dim != convolution->dim_labels.kernel_output_feature) terms *= static_cast<double>(operand(1)[dim]);
    }
  } else {
    return 0;
  }
  return 2 * terms * static_cast<double>(program.shape_of(id).element_count());
}

}  // namespace tessera::hlo::detail
