#include <fmt/format.h>

#include <tessera/show/detail/html.hpp>

namespace tessera::show::detail {
namespace html_impl {

constexpr std::string_view look = "font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:72rem";

constexpr std::string_view rules =
    R"(h1{font-size:1.4rem;overflow-wrap:anywhere}h2{font-size:1.1rem;margin-top:2.2rem}
dl{display:grid;grid-template-columns:auto 1fr;gap:.4rem 1.2rem;background:#f1f4f8;padding:1rem}dt{font-weight:600}dd{margin:0;overflow-wrap:anywhere}
table{border-collapse:collapse;width:100%;margin-top:1rem}td,th{text-align:left;vertical-align:top;padding:.35rem .6rem;border-top:1px solid #dde2e8}
td{white-space:nowrap}td:last-child{white-space:normal;overflow-wrap:anywhere;width:100%}td:first-child,th:first-child{text-align:right}
small{color:#5a6675}summary{cursor:pointer;color:#1f5fae}.bar{height:4px;background:#3b82d6;margin-left:auto}
.tiles{display:flex;flex-wrap:wrap;gap:1rem}figure{margin:0;max-width:100%}svg{max-width:100%;height:auto})";

}  // namespace html_impl

std::string html_row(const std::vector<std::string>& cells) {
  return fmt::format("<tr><td>{}</td></tr>\n", fmt::join(cells, "</td><td>"));
}

std::string html_table(const std::vector<std::string_view>& headings, std::string_view rows) {
  return fmt::format("<table><tr><th>{}</th></tr>\n{}</table>\n", fmt::join(headings, "</th><th>"), rows);
}

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<title>{0}</title><style>body{{{1};margin:2rem auto;padding:0 1rem}}
{2}</style></head>
<body><h1>{0}</h1>
{3}</body></html>
)",
                     title, html_impl::look, html_impl::rules, body);
}

std::string html_element(std::string_view title, std::string_view body) {
  return fmt::format(R"(<div class="tessera"><style>div.tessera{{{1};padding:1rem;
{2}}}</style><h1>{0}</h1>
{3}</div>
)",
                     title, html_impl::look, html_impl::rules, body);
}

}  // namespace tessera::show::detail
