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

std::string shown_report::place_of(const report::source_op& source) const {
  if (!source.file.empty()) return fmt::format("{}:{}", source.file, source.line);
  return source.place.known() ? fmt::format("{}:{}", lines_.name(), line_of(source)) : std::string();
}

std::string shown_report::location_of(const report::source_op& source) const {
  const std::string place = place_of(source);
  return fmt::format("{}{}{}", source.op_name, source.op_name.empty() || place.empty() ? "" : " at ", place);
}

std::string in_bytes(std::int64_t bytes) {
  constexpr std::array<std::string_view, 7> units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  return shown_report_impl::scaled(static_cast<double>(bytes), 1024, units);
}

std::string in_flops(double flops) {
  constexpr std::array<std::string_view, 7> units{"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"};
  return shown_report_impl::scaled(flops, 1000, units);
}

std::string in_seconds(double seconds) {
  constexpr std::array<std::string_view, 4> units{"ns", "us", "ms", "s"};
  if (seconds < 1e-9) return "0 s";
  return seconds >= 1 ? fmt::format("{:.2f} s", seconds) : shown_report_impl::scaled(seconds * 1e9, 1000, units);
}

std::string sizes_of(const mesh& grid, bool with_ones) {
  std::vector<std::string> sizes;
  for (const mesh_axis& axis : grid.axes()) {
    if (axis.size > 1 || with_ones) sizes.push_back(fmt::format("{}={}", axis.name.view(), axis.size));
  }
  return fmt::format("{}", fmt::join(sizes, with_ones ? "," : ", "));
}

std::string label_of(const report::source_op& source) {
  return source.name.empty() ? source.opcode : '%' + source.name;
}

std::string_view name_of(report::buffer_kind kind) {
  constexpr std::array<std::string_view, 4> names{"argument", "constant", "temporary", "result"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(report::array_role role) {
  constexpr std::array<std::string_view, report::array_role_count> names{"argument", "copy", "gradient", "activation",
                                                                         "other"};
  return names.at(static_cast<std::size_t>(role));
}

}  // namespace tessera::show::detail
