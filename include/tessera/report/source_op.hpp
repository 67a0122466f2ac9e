// How a report names an instruction: `%dot.3`, which is "jit(f)/dot_general" at model.py:12.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tessera/hlo/module.hpp>

namespace tessera::report {

/// An instruction of the module that a report is about. Its texts are the user's bytes, and may be empty.
struct source_op {
  std::string name;    ///< Without `%`.
  std::string opcode;  ///< As HLO text spells it.
  source_span place;   ///< In the module's text.

  std::string op_name;    ///< The frontend's name for it, from its metadata.
  std::string file;       ///< Of the user's code, from its metadata.
  std::int64_t line = 0;  ///< In that file, or 0. Frames inside installed packages, such as Flax, are passed over.

  std::optional<hlo::instruction_id> id;  ///< Its handle in the module.
};

/// The instruction that starts at each place, such as that of an error or a warning. All is empty where none does.
[[nodiscard]] std::vector<source_op> sources_at(const hlo::module& program, std::span<const source_span> places);

}  // namespace tessera::report
