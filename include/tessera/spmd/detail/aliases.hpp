// The header's `input_output_alias={ {0}: (1, {}, may-alias), ... }`: which result reuses which parameter's memory.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <tessera/hlo/module.hpp>

namespace tessera::detail {

/// Leaves are counted depth first: the parameters' through all of them in turn.
struct alias {
  std::string_view spelling;
  std::size_t result_leaf = 0;
  std::size_t parameter_leaf = 0;
  bool is_required = false;
};

/// Those entries that join two arrays of the entry computation.
[[nodiscard]] std::vector<alias> aliases_of(const hlo::module& program);

}  // namespace tessera::detail
