// The few sentences at the head of a report.
#pragma once

#include <tessera/show/detail/document.hpp>

namespace tessera::show::detail {

[[nodiscard]] std::string title_of(const report::explanation& found);
[[nodiscard]] decltype(document::summary) summary_of(const shown_report& shown);

/// What following the advice saves, and what it costs.
[[nodiscard]] std::string effect_of(const report::advice& change, const report::explanation& found);

/// As in "1 op" and "2 ops".
[[nodiscard]] std::string counted(std::size_t count, std::string_view one, std::string_view many);

}  // namespace tessera::show::detail
