// The words that the formats of a report share.
#pragma once

#include <string>
#include <vector>

#include <tessera/show/report.hpp>

namespace tessera::show::detail {

/// A report, and the words that its formats share. They hold the user's bytes as they are.
class shown_report {
 public:
  shown_report(const report::explanation& explained, const source_file& source);

  const report::explanation& found;

  /// In the module's text, from 1. It is 0 if the op has no place.
  [[nodiscard]] std::size_t line_of(const report::source_op& source) const;

  /// Its op_name and its place in the user's code, or else in the module's text.
  [[nodiscard]] std::string location_of(const report::source_op& source) const;

  /// The module, its devices and its mesh.
  [[nodiscard]] std::string heading() const;

 private:
  line_index lines_;
};

[[nodiscard]] std::string in_bytes(std::int64_t bytes);
[[nodiscard]] std::string in_flops(double flops);

/// One sentence on the time of a run, or nothing without a machine.
[[nodiscard]] std::string time_of(const report::explanation& found);
[[nodiscard]] std::string runs_of(const report::collective& each);
[[nodiscard]] std::string list_of(const std::vector<std::string>& axes);
[[nodiscard]] std::string label_of(const report::source_op& source);
[[nodiscard]] std::string_view name_of(report::buffer_kind kind);
[[nodiscard]] std::string role_of(const report::held_buffer& buffer);

/// What the marks of runs_of mean, if the report has any.
[[nodiscard]] std::string runs_legend(const report::explanation& found);

}  // namespace tessera::show::detail
