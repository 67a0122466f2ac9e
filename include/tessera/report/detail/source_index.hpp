// Finds where in the user's code an instruction comes from, by its metadata.
#pragma once

#include <functional>
#include <optional>

#include <tessera/hlo/detail/text/stack_frames.hpp>
#include <tessera/hlo/module.hpp>
#include <tessera/report/source_op.hpp>

namespace tessera::report::detail {

/// Gives the source of an instruction of the per-device program.
using source_finder = std::function<source_op(std::optional<hlo::instruction_id>)>;

/// It refers to the module.
class source_index {
 public:
  explicit source_index(const hlo::module& program);

  [[nodiscard]] const hlo::module& program() const noexcept { return program_; }
  [[nodiscard]] source_op operator()(std::optional<hlo::instruction_id> id) const;

 private:
  const hlo::module& program_;
  hlo::detail::stack_frames frames_;
};

}  // namespace tessera::report::detail
