#include <algorithm>

#include <fmt/format.h>

#include <tessera/show/detail/html.hpp>
#include <tessera/show/detail/picture.hpp>
#include <tessera/show/detail/printable.hpp>
#include <tessera/show/detail/shown_report.hpp>

namespace tessera::show {
namespace detail::report_html_impl {

// The pictures would otherwise be most of a large model's page.
constexpr std::size_t most_pictures = 50;
constexpr std::size_t buffers_in_view = 15;

std::string with_bar(std::int64_t bytes, std::int64_t most) {
  const double share = static_cast<double>(bytes) / static_cast<double>(std::max<std::int64_t>(most, 1));
  return fmt::format(R"({}<div class="bar" style="width:{:.0f}%"></div>)", in_bytes(bytes), 100 * share);
}

std::string source_cell(const shown_report& shown, const report::source_op& source) {
  return fmt::format("<code>{}</code> <small>{}</small>", as_markup(label_of(source)),
                     as_markup(shown.location_of(source)));
}

std::string tile_pictures(const report::reshard& change, int devices, bool is_open) {
  return fmt::format("<details{}><summary>Tiles</summary>{}</details>", is_open ? " open" : "",
                     before_and_after(change, devices));
}

std::string assumptions_html(const shown_report& shown) {
  std::string items;
  for (const report::assumption& each : shown.found.assumptions)
    items += fmt::format("<li>{}<br>{}</li>\n", source_cell(shown, each.source), as_markup(each.content));
  return items.empty() ? items : fmt::format("<h2>The figures rest on assumptions</h2>\n<ul>\n{}</ul>\n", items);
}

std::string traffic_html(const shown_report& shown) {
  const report::explanation& found = shown.found;
  if (found.collectives.empty()) return "<h2>No device receives anything</h2>\n";
  std::string totals;
  for (const report::axis_total& each : found.totals) {
    totals += html_row(
        {with_bar(each.bytes, found.totals[0].bytes), std::to_string(each.runs), as_markup(list_of(each.axes))});
  }
  std::string rows;
  for (std::size_t drawn = 0; const report::collective& each : found.collectives) {
    std::string story = source_cell(shown, each.source) + "<br>" + as_markup(each.cause);
    if (each.change && drawn < most_pictures) story += tile_pictures(*each.change, found.partitions, drawn++ == 0);
    rows += html_row({with_bar(each.bytes, found.collectives[0].bytes), runs_of(each), std::string(name_of(each.code)),
                      as_markup(list_of(each.axes)), story});
  }
  return fmt::format("<h2>Each device receives {}</h2>\n{}<h2>Collectives</h2>\n{}<p><small>{}</small></p>\n",
                     in_bytes(found.bytes), html_table({"bytes", "runs", "axes"}, totals),
                     html_table({"bytes", "runs", "collective", "axes", "source and cause"}, rows), runs_legend(found));
}

std::string work_html(const shown_report& shown) {
  const report::explanation& found = shown.found;
  std::string out = fmt::format("<h2>Each device does {} in dots and convolutions</h2>\n", in_flops(found.flops));
  if (!found.redundant_flops) return out;
  if (found.redundant.empty()) return out + "<p>None of them are redundant.</p>\n";
  std::string rows;
  for (const report::redundant_work& each : found.redundant)
    rows += html_row({in_flops(each.flops), source_cell(shown, each.source)});
  return fmt::format("{}<p>{} are beyond its share.</p>\n{}", out, in_flops(*found.redundant_flops),
                     html_table({"redundant", "source"}, rows));
}

/// A column of the chart shows the fullest of its steps.
std::string memory_chart(const report::memory_use& memory) {
  constexpr std::size_t width = 900;
  constexpr double height = 200;
  const std::size_t steps = memory.over_time.size();
  const std::size_t columns = std::min(steps, width);
  const auto x_of = [](double part, std::size_t whole) { return width * part / static_cast<double>(whole); };
  std::string outline;
  for (std::size_t column = 0; column < columns; ++column) {
    const auto step = [&](std::size_t at) {
      return memory.over_time.begin() + static_cast<std::ptrdiff_t>(at * steps / columns);
    };
    const double share = static_cast<double>(*std::max_element(step(column), step(column + 1))) /
                         static_cast<double>(std::max<std::int64_t>(memory.peak_bytes, 1));
    outline += fmt::format("V{:.1f}H{:.1f}", height * (1 - share), x_of(static_cast<double>(column + 1), columns));
  }
  return fmt::format(R"(<svg viewBox="-90 -15 1010 245" role="img" aria-label="Memory over time" font-size="13">
<path d="M0 {0}{1}V{0}z" fill="#bcd6f3" stroke="#3b82d6"/><path d="M{2:.1f} 0V{0}" stroke="#c2410c" stroke-dasharray="4"/>
<g text-anchor="end"><text x="-8" y="5">{3}</text><text x="-8" y="{0}">0</text><text x="{4}" y="220">step {5}</text></g>
<text y="220">step 1</text></svg>
)",
                     height, outline, x_of(static_cast<double>(memory.peak_step) + 0.5, steps),
                     in_bytes(memory.peak_bytes), width, steps);
}

std::string memory_html(const shown_report& shown) {
  if (!shown.found.memory)
    return fmt::format("<h2>Memory cannot be predicted</h2>\n<p>{}</p>\n", as_markup(shown.found.why_no_memory));
  const report::memory_use& memory = *shown.found.memory;
  std::string largest;
  std::string others;
  for (std::size_t index = 0; const report::held_buffer& each : memory.buffers) {
    (index++ < buffers_in_view ? largest : others) +=
        html_row({with_bar(each.bytes, memory.buffers[0].bytes), role_of(each), source_cell(shown, each.source)});
  }
  const std::vector<std::string_view> headings{"bytes", "buffer", "source"};
  std::string out =
      fmt::format("<h2>Each device holds at most {}</h2>\n{}<p>At the peak: {}</p>\n{}", in_bytes(memory.peak_bytes),
                  memory_chart(memory), source_cell(shown, memory.peak_at), html_table(headings, largest));
  if (!others.empty())
    out += fmt::format("<details><summary>Smaller buffers</summary>{}</details>\n", html_table(headings, others));
  return out;
}

}  // namespace detail::report_html_impl

std::string to_html(const report::explanation& found, const source_file& source, html_form form) {
  using namespace detail::report_html_impl;
  const detail::shown_report shown(found, source);
  const auto wrap = form == html_form::page ? detail::html_page : detail::html_element;
  const std::string time = found.time ? "<p>" + detail::as_markup(detail::time_of(found)) + "</p>\n" : "";
  return wrap(detail::as_markup(shown.heading()),
              time + assumptions_html(shown) + traffic_html(shown) + work_html(shown) + memory_html(shown));
}

}  // namespace tessera::show
