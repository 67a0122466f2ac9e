#include <algorithm>

#include <fmt/format.h>

#include <tessera/show/detail/charts.hpp>
#include <tessera/show/detail/document.hpp>
#include <tessera/show/detail/html.hpp>
#include <tessera/show/detail/picture.hpp>
#include <tessera/show/detail/printable.hpp>

namespace tessera::show {
namespace detail::report_html_impl {

// The pictures would otherwise be most of a large model's page.
constexpr std::size_t most_pictures = 50;
constexpr std::size_t rows_in_view = 15;

class page_writer {
 public:
  explicit page_writer(const document& given) : given_(given) {}

  std::string write(html_form form) && {
    std::string body = "<dl>";
    for (const auto& [topic, words] : given_.summary)
      body += fmt::format("<dt>{}</dt><dd>{}</dd>\n", topic, as_markup(words));
    body += "</dl>\n";
    for (const section& each : given_.sections) {
      body += fmt::format("<h2>{}</h2>\n", as_markup(each.heading));
      if (each.timelines != nullptr) {
        for (const report::timeline& shown : each.timelines->timelines) body += timeline_figure(shown);
      }
      if (each.memory_chart != nullptr) body += memory_chart(*each.memory_chart);
      for (const table& rows : each.tables) body += html_of(rows);
    }
    return (form == html_form::page ? html_page : html_element)(as_markup(given_.title), body);
  }

 private:
  std::string html_of(const table_row& row, bool has_source, double most) {
    std::vector<std::string> cells;
    std::ranges::transform(row.cells, std::back_inserter(cells), as_markup);
    if (most > 0) cells[0] += fmt::format(R"(<div class="bar" style="width:{:.0f}%"></div>)", 100 * row.amount / most);
    if (has_source)
      cells.push_back(fmt::format("<code>{}</code> <small>{}</small>", as_markup(row.label), as_markup(row.location)));
    if (!row.remark.empty()) cells.back() += "<br>" + as_markup(row.remark);
    if (row.change != nullptr && pictures_++ < most_pictures)
      cells.back() +=
          fmt::format("<details><summary>Tiles</summary>{}</details>", before_and_after(*row.change, given_.devices));
    return html_row(cells);
  }

  std::string html_of(const table& given) {
    if (given.rows.empty()) return {};
    const double most = std::ranges::max_element(given.rows, {}, &table_row::amount)->amount;
    std::string first;
    std::string others;
    for (std::size_t index = 0; const table_row& row : given.rows)
      (index++ < rows_in_view ? first : others) += html_of(row, given.has_sources, most);
    std::vector<std::string_view> headings(given.headings.begin(), given.headings.end());
    if (given.has_sources) headings.emplace_back("source");
    std::string out = html_table(headings, first);
    if (!others.empty())
      out += fmt::format("<details><summary>{} more</summary>{}</details>\n", given.rows.size() - rows_in_view,
                         html_table(headings, others));
    return given.footnote.empty() ? out : fmt::format("{}<p><small>{}</small></p>\n", out, given.footnote);
  }

  const document& given_;
  std::size_t pictures_ = 0;
};

}  // namespace detail::report_html_impl

std::string to_html(const report::explanation& found, const source_file& source, html_form form) {
  return detail::report_html_impl::page_writer(document_of(detail::shown_report(found, source))).write(form);
}

std::string to_html(const report::mesh_ranking& ranking, html_form form) {
  return detail::report_html_impl::page_writer(detail::document_of(ranking)).write(form);
}

}  // namespace tessera::show
