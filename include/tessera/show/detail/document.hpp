// A report as sections of sentences and tables. Text and HTML are two ways of drawing it.
//
// It holds the user's bytes as they are, and whoever draws it escapes them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <tessera/report/meshes.hpp>
#include <tessera/show/detail/shown_report.hpp>

namespace tessera::show::detail {

struct table_row {
  std::vector<std::string> cells;  ///< The first is an amount.
  std::string label;               ///< Of its source, if the table has those.
  std::string location;
  std::string remark;
  double amount = 0;  ///< For a bar.
  const report::reshard* change = nullptr;
};

struct table {
  std::vector<std::string> headings;
  bool has_sources = true;
  std::vector<table_row> rows;
  std::string footnote;
  bool is_short = false;  ///< Whether it has a few totals, of which none may be left out.
};

struct section {
  std::string heading;  ///< A sentence.
  std::vector<table> tables;
  const report::step_time* timelines = nullptr;
  const report::memory_use* memory_chart = nullptr;
  bool repeats_log = false;  ///< A terminal has shown it already.
};

struct document {
  std::string title;
  std::vector<std::pair<std::string, std::string>> summary;  ///< A topic and a few sentences.
  std::vector<section> sections;
  int devices = 1;
};

/// It refers to the report. Rows that repeat from layer to layer are folded into one.
[[nodiscard]] document document_of(const shown_report& shown);
[[nodiscard]] document document_of(const report::mesh_ranking& ranking);

}  // namespace tessera::show::detail
