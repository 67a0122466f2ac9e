// Writes a draft into the module, as annotations. Those that the module has stay.
#pragma once

#include <tessera/search/detail/draft.hpp>

namespace tessera::search::detail {

/// Which inner values get an annotation.
enum class coverage : std::uint8_t { none, anchors, all };

struct inner_annotation {
  hlo::instruction_id instruction{};
  sharding how;
  std::size_t site = 0;  ///< Equal layers have the same.
};

/// What is to be written.
struct annotations {
  std::vector<sharding> parameters;
  std::vector<sharding> results;
  std::vector<inner_annotation> inner;
};

/// It refers to all that it is given.
struct annotator {
  const hlo::module& source;
  const graph& flat;
  std::span<const tessera::detail::instruction_trace> traces;
  const site_graph& program;

  [[nodiscard]] annotations of(const draft& drafted, const estimates& costs, coverage inner) const;
  [[nodiscard]] hlo::module write(const annotations& chosen) const;
};

}  // namespace tessera::search::detail
