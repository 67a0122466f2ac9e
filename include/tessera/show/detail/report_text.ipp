#include <algorithm>

#include <fmt/format.h>

#include <tessera/show/detail/document.hpp>
#include <tessera/show/detail/picture.hpp>
#include <tessera/show/detail/printable.hpp>

namespace tessera::show {
namespace detail::report_text_impl {

/// The first column holds an amount, and is flush right.
class text_table {
 public:
  explicit text_table(std::vector<std::string> headings) { add(std::move(headings)); }

  void add(std::vector<std::string> cells, std::string_view remark = {}) {
    widths_.resize(cells.size());
    for (std::size_t column = 0; column < cells.size(); ++column) {
      cells[column] = printable(cells[column]);
      widths_[column] = std::max(widths_[column], width_of(cells[column]));
    }
    rows_.push_back({std::move(cells), printable(remark)});
  }

  [[nodiscard]] std::string finish(std::size_t rows_in_all) const {
    std::string out;
    for (const auto& [cells, remark] : rows_) {
      std::string line;
      for (std::size_t column = 0; column < cells.size(); ++column) {
        const std::string padding(widths_[column] - width_of(cells[column]), ' ');
        line += "  " + (column == 0 ? padding + cells[column] : cells[column] + padding);
      }
      out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
      if (!remark.empty()) out += indent() + remark + '\n';
    }
    const std::size_t left_out = rows_in_all + 1 - rows_.size();
    return left_out == 0 ? out : fmt::format("{}{}and {} more; see --top\n", out, indent(), left_out);
  }

 private:
  struct row {
    std::vector<std::string> cells;
    std::string remark;
  };

  [[nodiscard]] std::string indent() const { return fmt::format("{:{}}", "", widths_[0] + 4); }

  std::vector<row> rows_;
  std::vector<std::size_t> widths_;
};

std::string text_of(const table& given, std::size_t most_rows) {
  if (given.rows.empty()) return {};
  const auto with_source = [&](std::vector<std::string> cells, const std::string& label, const std::string& location) {
    if (given.has_sources) cells.insert(cells.end(), {label, location});
    return cells;
  };
  text_table drawn(with_source(given.headings, "source", ""));
  for (const table_row& row : std::span(given.rows).first(std::min(most_rows, given.rows.size())))
    drawn.add(with_source(row.cells, row.label, row.location), row.remark);
  return drawn.finish(given.rows.size()) + (given.footnote.empty() ? "" : "  " + given.footnote + '\n');
}

std::string text_of(const document& given, std::size_t most_rows) {
  std::string out = printable(given.title) + "\n\n";
  for (const auto& [topic, words] : given.summary) out += fmt::format("{:9}{}\n", topic, printable(words));
  for (const section& each : given.sections) {
    if (each.repeats_log) continue;
    out += '\n' + printable(each.heading) + '\n';
    for (const table& rows : each.tables)
      out += (&rows == each.tables.data() || rows.rows.empty() ? "" : "\n") +
             text_of(rows, rows.is_short ? SIZE_MAX : most_rows);
  }
  return out;
}

}  // namespace detail::report_text_impl

std::string to_text(const report::explanation& found, const source_file& source, std::size_t rows) {
  return detail::report_text_impl::text_of(document_of(detail::shown_report(found, source)), rows);
}

std::string to_text(const report::mesh_ranking& ranking, std::size_t rows) {
  return detail::report_text_impl::text_of(detail::document_of(ranking), rows);
}

}  // namespace tessera::show
