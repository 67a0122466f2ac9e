// The three formats of a report (docs/reference/report.md).
//
//   TESSERA_TRY_ASSIGN(const report::explanation found, report::explain(program));
//   std::cout << show::to_text(found, {"step.hlo", module_text});
//
// `source` is the text of the module that was explained. It gives an op a line if its metadata has none.
#pragma once

#include <cstddef>
#include <string>

#include <tessera/hlo/source_file.hpp>
#include <tessera/report/explain.hpp>
#include <tessera/report/meshes.hpp>

namespace tessera::show {

/// How many rows each list of a report's text has, unless another number is asked for.
inline constexpr int default_rows = 20;

/// Tables for a terminal, with at most `rows` in each list.
[[nodiscard]] std::string to_text(const report::explanation& found, const source_file& source,
                                  std::size_t rows = default_rows);

/// One object with all of the report.
[[nodiscard]] std::string to_json(const report::explanation& found, const source_file& source);

/// Whether HTML is to stand alone.
enum class html_form {
  page,     ///< A whole document.
  element,  ///< One `div` for another page, such as a notebook.
};

/// With pictures of tiles, timelines and a chart of memory. It needs no other file, and has no script.
[[nodiscard]] std::string to_html(const report::explanation& found, const source_file& source,
                                  html_form form = html_form::page);

///@{
/// The same formats for a sweep.
[[nodiscard]] std::string to_text(const report::mesh_ranking& ranking, std::size_t rows = default_rows);
[[nodiscard]] std::string to_json(const report::mesh_ranking& ranking);
[[nodiscard]] std::string to_html(const report::mesh_ranking& ranking, html_form form = html_form::page);
///@}

}  // namespace tessera::show
