#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include <tessera/show/detail/shown_report.hpp>

namespace tessera::show::detail {
namespace shown_report_impl {

std::string scaled(double amount, double step, std::span<const std::string_view> units) {
  std::size_t unit = 0;
  for (; amount >= step && unit + 1 < units.size(); ++unit) amount /= step;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units[unit]);
}

}  // namespace shown_report_impl

shown_report::shown_report(const report::explanation& explained, const source_file& source)
    : found(explained), lines_(source) {}

std::size_t shown_report::line_of(const report::source_op& source) const {
  return source.place.known() ? lines_.line_of(source.place) : 0;
}

std::string shown_report::location_of(const report::source_op& source) const {
  std::string place;
  if (!source.file.empty()) {
    place = fmt::format("{}:{}", source.file, source.line);
  } else if (source.place.known()) {
    place = fmt::format("{}:{}", lines_.name(), line_of(source));
  }
  return source.op_name.empty() ? place : fmt::format("{} at {}", source.op_name, place);
}

std::string shown_report::heading() const {
  std::string words =
      fmt::format("{} on {} device{}", found.module_name, found.partitions, found.partitions == 1 ? "" : "s");
  for (std::string_view separator = ": "; const mesh_axis& axis : found.grid.axes()) {
    if (axis.size > 1) words += fmt::format("{}{}={}", std::exchange(separator, ", "), axis.name.view(), axis.size);
  }
  return found.replicas == 1 ? words : fmt::format("{}, in each of {} replicas", words, found.replicas);
}

std::string in_bytes(std::int64_t bytes) {
  constexpr std::array<std::string_view, 7> units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  return shown_report_impl::scaled(static_cast<double>(bytes), 1024, units);
}

std::string in_flops(double flops) {
  constexpr std::array<std::string_view, 7> units{"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"};
  return shown_report_impl::scaled(flops, 1000, units);
}

std::string time_of(const report::explanation& found) {
  if (!found.time) return {};
  const auto in_seconds = [](double seconds) {
    constexpr std::array<std::string_view, 4> units{"ns", "us", "ms", "s"};
    return seconds >= 1 ? fmt::format("{:.2f} s", seconds) : shown_report_impl::scaled(seconds * 1e9, 1000, units);
  };
  const report::step_time& time = *found.time;
  return fmt::format(
      "If nothing overlaps, a run takes {}: {} in products, {} in other ops, {} in collectives. The machine is {}.",
      in_seconds(time.total()), in_seconds(time.products), in_seconds(time.memory), in_seconds(time.collectives),
      time.machine);
}

std::string runs_of(const report::collective& each) {
  const std::string runs = fmt::format("{}{}", each.runs, each.runs_are_guessed ? "?" : "");
  return each.is_counted ? runs : '(' + runs + ')';
}

std::string runs_legend(const report::explanation& found) {
  std::vector<std::string_view> remarks;
  if (std::ranges::any_of(found.collectives, &report::collective::runs_are_guessed)) {
    remarks.emplace_back("A ? marks a guess of 10 trips for a loop, which is in the totals too.");
  }
  if (!std::ranges::all_of(found.collectives, &report::collective::is_counted)) {
    remarks.emplace_back("Parentheses mark a cheaper branch, which is in no total.");
  }
  return fmt::format("{}", fmt::join(remarks, " "));
}

std::string list_of(const std::vector<std::string>& axes) {
  return axes.empty() ? "-" : fmt::format("{}", fmt::join(axes, ", "));
}

std::string label_of(const report::source_op& source) {
  return source.name.empty() ? source.opcode : '%' + source.name;
}

std::string_view name_of(report::buffer_kind kind) {
  constexpr std::array<std::string_view, 4> names{"argument", "constant", "temporary", "result"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string role_of(const report::held_buffer& buffer) {
  return fmt::format("{}{}", buffer.is_donated ? "donated " : "", name_of(buffer.kind));
}

}  // namespace tessera::show::detail
