#include <algorithm>

#include <fmt/format.h>

#include <tessera/show/detail/picture.hpp>
#include <tessera/show/detail/printable.hpp>
#include <tessera/show/detail/shown_report.hpp>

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

template <class T>
std::span<const T> first_of(const std::vector<T>& all, std::size_t rows) {
  return std::span(all).first(std::min(rows, all.size()));
}

std::string assumptions_section(const shown_report& shown, std::size_t rows) {
  const std::vector<report::assumption>& all = shown.found.assumptions;
  if (all.empty()) return {};
  text_table table({"", "source", ""});
  for (const report::assumption& each : first_of(all, rows))
    table.add({"", label_of(each.source), shown.location_of(each.source)}, each.content);
  return fmt::format("The figures rest on assumptions.\n{}\n", table.finish(all.size()));
}

std::string traffic_section(const shown_report& shown, std::size_t rows) {
  const report::explanation& found = shown.found;
  if (found.collectives.empty()) return "No device receives anything.\n";
  text_table collectives({"bytes", "runs", "collective", "axes", "source", ""});
  for (const report::collective& each : first_of(found.collectives, rows)) {
    collectives.add({in_bytes(each.bytes), runs_of(each), std::string(name_of(each.code)), list_of(each.axes),
                     label_of(each.source), shown.location_of(each.source)},
                    each.cause);
  }
  const std::string legend = runs_legend(found);
  text_table totals({"bytes", "runs", "axes"});
  for (const report::axis_total& each : found.totals)
    totals.add({in_bytes(each.bytes), std::to_string(each.runs), list_of(each.axes)});
  return fmt::format("Each device receives {}.\n{}{}\nBy axis:\n{}", in_bytes(found.bytes),
                     collectives.finish(found.collectives.size()), legend.empty() ? "" : "  " + legend + '\n',
                     totals.finish(found.totals.size()));
}

std::string work_section(const shown_report& shown, std::size_t rows) {
  const report::explanation& found = shown.found;
  const std::string start = "Each device does " + in_flops(found.flops) + " in dots and convolutions";
  if (!found.redundant_flops) return start + ".\n";
  if (found.redundant.empty()) return start + ", none of them redundant.\n";
  text_table table({"redundant", "source", ""});
  for (const report::redundant_work& each : first_of(found.redundant, rows)) {
    table.add({in_flops(each.flops), label_of(each.source), shown.location_of(each.source)});
  }
  return fmt::format("{}, {} of them redundant.\n{}", start, in_flops(*found.redundant_flops),
                     table.finish(found.redundant.size()));
}

std::string memory_section(const shown_report& shown, std::size_t rows) {
  if (!shown.found.memory) return "Memory cannot be predicted: " + printable(shown.found.why_no_memory) + '\n';
  const report::memory_use& memory = *shown.found.memory;
  text_table table({"bytes", "buffer", "source", ""});
  for (const report::held_buffer& each : first_of(memory.buffers, rows)) {
    table.add({in_bytes(each.bytes), role_of(each), label_of(each.source), shown.location_of(each.source)});
  }
  const std::string moment = memory.peak_at.opcode.empty() ? "" : ", at " + printable(label_of(memory.peak_at));
  return fmt::format("Each device holds at most {}{}. Without donation, `tessera run` would take {} for all.\n{}",
                     in_bytes(memory.peak_bytes), moment, in_bytes(memory.cpu_executor_bytes),
                     table.finish(memory.buffers.size()));
}

}  // namespace detail::report_text_impl

std::string to_text(const report::explanation& found, const source_file& source, std::size_t rows) {
  using namespace detail::report_text_impl;
  const detail::shown_report shown(found, source);
  return fmt::format("{}\n\n{}{}{}\n{}\n{}", detail::printable(shown.heading()),
                     found.time ? detail::printable(detail::time_of(found)) + "\n\n" : "",
                     assumptions_section(shown, rows), traffic_section(shown, rows), work_section(shown, rows),
                     memory_section(shown, rows));
}

}  // namespace tessera::show
