// The words that the formats of a report share.
#pragma once

#include <string>
#include <vector>

#include <tessera/show/report.hpp>

namespace tessera::show::detail {

/// A report, and the text that its places are in.
class shown_report {
 public:
  shown_report(const report::explanation& explained, const source_file& source);

  const report::explanation& found;

  /// In the module's text, from 1. It is 0 if the op has no place.
  [[nodiscard]] std::size_t line_of(const report::source_op& source) const;

  /// In the user's code, or else in the module's text.
  [[nodiscard]] std::string place_of(const report::source_op& source) const;

  /// Its op_name and its place.
  [[nodiscard]] std::string location_of(const report::source_op& source) const;

 private:
  line_index lines_;
};

[[nodiscard]] std::string in_bytes(std::int64_t bytes);
[[nodiscard]] std::string in_flops(double flops);
[[nodiscard]] std::string in_seconds(double seconds);

/// As in "data=2, model=4". Axes of size 1 are there only if asked for.
[[nodiscard]] std::string sizes_of(const mesh& grid, bool with_ones = false);
[[nodiscard]] std::string label_of(const report::source_op& source);
[[nodiscard]] std::string_view name_of(report::buffer_kind kind);
[[nodiscard]] std::string_view name_of(report::array_role role);

}  // namespace tessera::show::detail
