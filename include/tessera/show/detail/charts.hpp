// The charts of a report, as elements of SVG.
#pragma once

#include <string>

#include <tessera/show/detail/shown_report.hpp>

namespace tessera::show::detail {

[[nodiscard]] std::string memory_chart(const report::memory_use& memory);

/// A figure with a row for each kind of link, and one for computing. Each span names its op when it is pointed at.
[[nodiscard]] std::string timeline_figure(const report::timeline& shown);

}  // namespace tessera::show::detail
