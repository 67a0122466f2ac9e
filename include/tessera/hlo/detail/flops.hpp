// The arithmetic of an instruction. The partitioner prices repeated work by it, and the report counts that work.
#pragma once

#include <tessera/hlo/module.hpp>

namespace tessera::hlo::detail {

/// Two for each multiply-add of a dot or a convolution, and 0 for any other op.
[[nodiscard]] double flops_of(const module& program, instruction_id id) noexcept;

}  // namespace tessera::hlo::detail
