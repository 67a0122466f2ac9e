#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/format.h>

#include <tessera/report/detail/traffic.hpp>
#include <tessera/show/detail/report_summary.hpp>

namespace tessera::show::detail {
namespace document_impl {

using report::detail::capped_sum;

std::string spelled(const shape& given) {
  return std::string(concat(given.is_tuple() ? given : array_shape(given.type, given.sizes)).view());
}

std::string spelled(const std::vector<shape>& arrays) {
  if (arrays.empty()) return {};
  return spelled(arrays[0]) + (arrays.size() > 1 ? fmt::format(" +{}", arrays.size() - 1) : "");
}

std::string list_of(const std::vector<std::string>& axes) {
  return axes.empty() ? "-" : fmt::format("{}", fmt::join(axes, ", "));
}

/// Layers differ in the numbers within their names.
std::string without_numbers(std::string words) {
  std::erase_if(words, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return words;
}

std::string kind_of(const report::source_op& source) {
  return fmt::format("{}|{}|{}", without_numbers(source.name + source.op_name), source.file, source.line);
}

template <class Item>
struct folded {
  Item sum;
  const Item* first = nullptr;
  std::size_t count = 1;

  [[nodiscard]] std::string label() const {
    return label_of(sum.source) + (count == 1 ? "" : fmt::format(" and {} alike", count - 1));
  }
};

/// Joins the items that have the same key and the same kind of source. The largest comes first.
template <class Item>
std::vector<folded<Item>> fold(const std::vector<Item>& items, auto key_of, auto add, auto amount_of) {
  std::vector<folded<Item>> rows;
  std::map<std::string, std::size_t> places;
  for (const Item& each : items) {
    const auto [place, is_new] = places.try_emplace(kind_of(each.source) + key_of(each), rows.size());
    if (is_new) {
      rows.push_back({each, &each});
    } else {
      add(rows[place->second].sum, each);
      ++rows[place->second].count;
    }
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [&](const folded<Item>& row) { return std::invoke(amount_of, row.sum); });
  return rows;
}

class report_writer {
 public:
  explicit report_writer(const shown_report& shown) : shown_(shown), found_(shown.found) {}

  document write() && {
    made_ = {title_of(found_), summary_of(shown_), {}, found_.partitions};
    if (found_.against) add_comparison(*found_.against);
    add_advice();
    add_caveats();
    if (found_.time) add_time(*found_.time);
    if (found_.memory) add_memory(*found_.memory);
    add_collectives();
    add_work();
    return std::move(made_);
  }

 private:
  template <class Item>
  [[nodiscard]] table_row row_of(const folded<Item>& each, std::vector<std::string> cells, std::string remark = {},
                                 double amount = 0) const {
    return {std::move(cells), each.label(), shown_.location_of(each.sum.source), std::move(remark), amount};
  }

  void add(std::string heading, table rows) {
    if (!rows.rows.empty()) made_.sections.push_back({std::move(heading), {std::move(rows)}});
  }

  void add_advice() {
    if (found_.advice.size() == 1) return;  // The summary has all of it.
    table rows{{"saves"}};
    for (const report::advice& each : found_.advice) {
      const report::saving& saves = each.saves;
      const report::source_op& source = each.sites[0].source;
      const std::string amount = saves.seconds ? in_seconds(*saves.seconds)
                                               : (saves.bytes > 0 ? in_bytes(saves.bytes) : in_flops(saves.flops));
      rows.rows.push_back(
          {{amount}, label_of(source), shown_.location_of(source), each.content + ' ' + effect_of(each, found_)});
    }
    add("Each of these changes was tried alone.", std::move(rows));
  }

  template <class Note>
  [[nodiscard]] table table_of_notes(const std::vector<Note>& notes) const {
    table rows{{""}};
    const auto content = [](const Note& each) { return without_numbers(each.content); };
    for (const auto& each : fold(notes, content, [](Note&, const Note&) {}, [](const Note&) { return 0; }))
      rows.rows.push_back(row_of(each, {""}, each.sum.content));
    return rows;
  }

  void add_caveats() {
    using report::uncounted_op;
    table unknown{{"runs", "op"}};
    const auto join = [](uncounted_op& sum, const uncounted_op& each) { sum.runs = capped_sum(sum.runs, each.runs); };
    for (const auto& each :
         fold(found_.uncounted, [](const uncounted_op& op) { return op.name; }, join, &uncounted_op::runs))
      unknown.rows.push_back(row_of(each, {std::to_string(each.sum.runs), each.sum.name}));
    add("The arithmetic of these ops is not counted, so the program may take longer.", std::move(unknown));
    add("The figures rest on assumptions.", table_of_notes(found_.assumptions));
    add("The partitioner gave warnings.", table_of_notes(found_.warnings));
    if (!found_.warnings.empty()) made_.sections.back().repeats_log = true;
  }

  void add_time(const report::step_time& time) {
    table parts{{"exposed", "in all", "spent on"}, false};
    const auto add_part = [&](double exposed, double all, std::string name) {
      if (all > 0)
        parts.rows.push_back({.cells = {in_seconds(exposed), in_seconds(all), std::move(name)}, .amount = exposed});
    };
    add_part(time.products, time.products, "products");
    add_part(time.memory, time.memory, "other ops");
    for (const report::axis_total& each : found_.totals)
      add_part(each.exposed_seconds, each.seconds, "collectives along " + list_of(each.axes));
    add_part(time.exposed_host_transfers, time.host_transfers, "copies to and from the host");
    std::ranges::stable_sort(parts.rows, std::greater(), &table_row::amount);
    made_.sections.push_back({fmt::format("A run takes {} if all that can overlap does, and {} if nothing does.",
                                          in_seconds(time.seconds), in_seconds(time.serial_seconds())),
                              {std::move(parts)},
                              &time});
  }

  void add_memory(const report::memory_use& memory) {
    using report::held_buffer;
    constexpr std::array<std::string_view, report::array_role_count> names{
        "arguments", "copies of arguments", "gradients", "activations", "results and constants"};
    table roles{.headings = {"bytes", "held for"}, .has_sources = false, .is_short = true};
    for (std::size_t role = 0; const std::int64_t bytes : memory.by_role) {
      if (bytes > 0)
        roles.rows.push_back(
            {.cells = {in_bytes(bytes), std::string(names[role])}, .amount = static_cast<double>(bytes)});
      ++role;
    }
    const auto role_of = [](const held_buffer& each) {
      return fmt::format("{}{}", each.is_donated ? "donated " : "",
                         each.role == report::array_role::other ? name_of(each.kind) : name_of(each.role));
    };
    const auto key = [&](const held_buffer& each) { return role_of(each) + spelled(each.held); };
    table buffers{{"bytes", "buffer", "shape"}};
    for (const auto& each : fold(
             memory.buffers, key, [](held_buffer& sum, const held_buffer& more) { sum.bytes += more.bytes; },
             &held_buffer::bytes)) {
      const held_buffer& sum = each.sum;
      buffers.rows.push_back(row_of(each,
                                    {in_bytes(sum.bytes), role_of(sum), sum.held.is_array() ? spelled(sum.held) : ""},
                                    {}, static_cast<double>(sum.bytes)));
    }
    const std::string moment = memory.peak_at.opcode.empty() ? "" : ", at " + label_of(memory.peak_at);
    made_.sections.push_back({fmt::format("Memory peaks at {}{}.", in_bytes(memory.peak_bytes), moment),
                              {std::move(roles), std::move(buffers)},
                              nullptr,
                              &memory});
  }

  [[nodiscard]] std::string runs_legend() const {
    std::vector<std::string_view> remarks;
    if (std::ranges::any_of(found_.collectives, &report::collective::runs_are_guessed))
      remarks.emplace_back("A ? marks a guess of 10 trips for a loop, which is in the totals too.");
    if (!std::ranges::all_of(found_.collectives, &report::collective::is_counted))
      remarks.emplace_back("Parentheses mark a cheaper branch, which is in no total.");
    return fmt::format("{}", fmt::join(remarks, " "));
  }

  void add_collectives() {
    using report::collective;
    if (found_.collectives.empty()) return;
    table totals{{"bytes", "runs", "axes"}, false};
    for (const report::axis_total& each : found_.totals)
      totals.rows.push_back({.cells = {in_bytes(each.bytes), std::to_string(each.runs), list_of(each.axes)},
                             .amount = static_cast<double>(each.bytes)});

    const auto key = [](const collective& each) {
      return fmt::format("{}{}{}{}{}{}", name_of(each.code), spelled(each.arrays), list_of(each.axes),
                         without_numbers(each.cause), each.is_counted, each.runs_are_guessed);
    };
    const auto join = [](collective& sum, const collective& each) {
      sum.bytes = capped_sum(sum.bytes, each.bytes);
      sum.runs = capped_sum(sum.runs, each.runs);
      sum.exposed_seconds += each.exposed_seconds;
    };
    table rows{{"bytes", "runs", "collective", "shape", "axes"}, true, {}, runs_legend()};
    if (found_.time) rows.headings.insert(rows.headings.begin() + 1, "exposed");
    for (const auto& each : fold(found_.collectives, key, join, &collective::bytes)) {
      const collective& sum = each.sum;
      const std::string runs = fmt::format("{}{}", sum.runs, sum.runs_are_guessed ? "?" : "");
      table_row& row =
          rows.rows.emplace_back(row_of(each,
                                        {in_bytes(sum.bytes), sum.is_counted ? runs : '(' + runs + ')',
                                         std::string(name_of(sum.code)), spelled(sum.arrays), list_of(sum.axes)},
                                        sum.cause, static_cast<double>(sum.bytes)));
      if (found_.time) row.cells.insert(row.cells.begin() + 1, in_seconds(sum.exposed_seconds));
      if (each.first->change) row.change = &*each.first->change;
    }
    made_.sections.push_back({fmt::format("Collectives bring each device {}.", in_bytes(found_.bytes)),
                              {std::move(totals), std::move(rows)}});
  }

  void add_work() {
    using report::redundant_work;
    const std::string ending = !found_.redundant_flops ? ""
                               : found_.redundant.empty()
                                   ? ", none of them redundant"
                                   : fmt::format(", {} of them redundant", in_flops(*found_.redundant_flops));
    table rows{{"redundant", "whole shape"}};
    const auto key = [](const redundant_work& each) { return spelled(each.whole); };
    for (const auto& each : fold(
             found_.redundant, key, [](redundant_work& sum, const redundant_work& more) { sum.flops += more.flops; },
             &redundant_work::flops))
      rows.rows.push_back(row_of(each, {in_flops(each.sum.flops), spelled(each.sum.whole)}, {}, each.sum.flops));
    made_.sections.push_back(
        {fmt::format("Each device does {} in products{}.", in_flops(found_.flops), ending), {std::move(rows)}});
  }

  void add_comparison(const report::comparison& against) {
    table totals{.headings = {"this", "other", "for each device"}, .has_sources = false, .is_short = true};
    const auto add_total = [&](auto ours, auto theirs, auto spell, const char* name) {
      totals.rows.push_back({{spell(ours), spell(theirs), name}});
    };
    const report::summary own = found_.sum();
    if (own.seconds && against.theirs.seconds)
      add_total(*own.seconds, *against.theirs.seconds, in_seconds, "time of a run");
    add_total(own.bytes, against.theirs.bytes, in_bytes, "received");
    add_total(own.flops, against.theirs.flops, in_flops, "computed");
    add_total(own.peak_bytes, against.theirs.peak_bytes, in_bytes, "held at the peak");
    if (own.unknowns + against.theirs.unknowns > 0)
      add_total(
          own.unknowns, against.theirs.unknowns, [](std::size_t count) { return std::to_string(count); },
          "ops whose arithmetic or trips are unknown");
    const auto side = [](report::paired_collectives::side given) {
      return given.runs == 0 ? "-" : fmt::format("{} in {}", in_bytes(given.bytes), given.runs);
    };
    table rows{{"this", "other", "collective", "shape", "axes"}};
    for (const report::paired_collectives& each : against.collectives) {
      rows.rows.push_back({{side(each.ours), side(each.theirs), std::string(name_of(each.code)), spelled(each.received),
                            list_of(each.axes)},
                           label_of(each.source),
                           shown_.location_of(each.source)});
    }
    made_.sections.push_back(
        {"Beside the other program, with the largest differences first.", {std::move(totals), std::move(rows)}});
  }

  const shown_report& shown_;
  const report::explanation& found_;
  document made_;
};

}  // namespace document_impl

document document_of(const shown_report& shown) { return document_impl::report_writer(shown).write(); }

document document_of(const report::mesh_ranking& ranking) {
  const report::swept_mesh& best = ranking.meshes.at(0);
  const bool has_time = best.figures.seconds.has_value();
  table fitting{{has_time ? "time" : "FLOPs", "peak", "received", "mesh"}, false};
  table too_large = fitting;
  table refused{{"", "mesh"}, false};
  for (const auto& [grid, figures, fits, refusal] : ranking.meshes) {
    if (!refusal.empty()) {
      refused.rows.push_back({.cells = {"", sizes_of(grid, true)}, .remark = refusal});
      continue;
    }
    (fits ? fitting : too_large)
        .rows.push_back({.cells = {has_time ? in_seconds(*figures.seconds) : in_flops(figures.flops),
                                   in_bytes(figures.peak_bytes), in_bytes(figures.bytes), sizes_of(grid, true)},
                         .amount = figures.seconds.value_or(0)});
  }
  document made{fmt::format("{} on {} devices, in {}", ranking.module_name, best.grid.device_count(),
                            counted(ranking.meshes.size(), "mesh", "meshes"))};
  const std::string limit = ranking.memory_limit ? " in " + in_bytes(*ranking.memory_limit) : "";
  made.summary.emplace_back("Best", best.fits ? sizes_of(best.grid, true) : fmt::format("None fits{}.", limit));
  if (best.figures.unknowns > 0)
    made.summary.emplace_back("Caveats",
                              counted(best.figures.unknowns, "op", "ops") +
                                  " whose arithmetic or trips are unknown. A report on one mesh lists them.");
  const auto add = [&](table& rows, std::string_view ending) {
    if (!rows.rows.empty())
      made.sections.push_back({counted(rows.rows.size(), "mesh", "meshes") + std::string(ending), {std::move(rows)}});
  };
  add(fitting, fmt::format("{}{}, by {}.", limit.empty() ? "" : " would fit", limit,
                           has_time ? "time" : "bytes received and FLOPs"));
  add(too_large, " would not fit.");
  add(refused, " cannot hold the annotations.");
  return made;
}

}  // namespace tessera::show::detail
