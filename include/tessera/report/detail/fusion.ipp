#include <algorithm>
#include <optional>
#include <ranges>

#include <tessera/hlo/views.hpp>
#include <tessera/report/detail/fusion.hpp>

namespace tessera::report::detail {

std::vector<demand> demands_of(const hlo::module& program) {
  std::vector<demand> demands(program.instruction_count());
  std::vector<std::optional<hlo::instruction_id>> kernels(program.instruction_count());
  for (const hlo::computation_id computation : hlo::computations(program)) {
    demands[index_of(program.root(computation))] = demand::stored;
    for (const hlo::instruction_id id : std::views::reverse(program.instructions(computation))) {
      const opcode code = program.opcode_of(id);
      const demand own = demands[index_of(id)];
      const bool is_fused = is_fusible(code) && own == demand::one_kernel;
      const hlo::instruction_id kernel = is_fused ? kernels[index_of(id)].value_or(id) : id;
      // A reshape or a transpose is stored by storing its operand.
      const demand passed = renames_dimensions(code) || reinterprets_shape(code) ? own
                            : is_fusible(code) || ends_fusion(code)              ? demand::one_kernel
                                                                                 : demand::stored;
      for (const hlo::instruction_id operand : program.operands(id)) {
        demand& asked = demands[index_of(operand)];
        const bool has_other_kernel = std::exchange(kernels[index_of(operand)], kernel).value_or(kernel) != kernel;
        asked = std::max({asked, passed, has_other_kernel ? demand::several_kernels : demand::one_kernel});
      }
    }
  }
  return demands;
}

}  // namespace tessera::report::detail
