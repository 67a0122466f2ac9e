#include <cmath>

#include <fmt/format.h>

#include <tessera/show/detail/report_summary.hpp>

namespace tessera::show::detail {
namespace report_summary_impl {

std::string verdict_of(const report::explanation& found) {
  if (!found.memory) return "It cannot be predicted: " + found.why_no_memory;
  const std::int64_t peak = found.memory->peak_bytes;
  const std::string on_host = found.memory->host_bytes == 0
                                  ? ""
                                  : fmt::format(" It keeps {} more on the host.", in_bytes(found.memory->host_bytes));
  if (!found.memory_limit) return fmt::format("Each device holds at most {}.{}", in_bytes(peak), on_host);
  if (peak <= *found.memory_limit)
    return fmt::format("It fits. Each device holds at most {} of {}.{}", in_bytes(peak), in_bytes(*found.memory_limit),
                       on_host);
  return fmt::format("It does not fit. Each device would hold {}, which is {} more than its {}.{}", in_bytes(peak),
                     in_bytes(peak - *found.memory_limit), in_bytes(*found.memory_limit), on_host);
}

std::string time_of(const report::step_time& time) {
  std::string words = fmt::format("On {} a run takes {}, at {:.0f}% of the peak rate.", time.machine,
                                  in_seconds(time.seconds), 100 * time.share_of_peak);
  if (time.exposed_collectives > time.seconds / 1000)
    words += fmt::format(" It waits {} for collectives.", in_seconds(time.exposed_collectives));
  if (time.exposed_host_transfers > time.seconds / 1000)
    words += fmt::format(" It waits {} for the host.", in_seconds(time.exposed_host_transfers));
  return words;
}

std::string caveats_of(const report::explanation& found) {
  std::vector<std::string> parts;
  if (!found.uncounted.empty())
    parts.push_back(counted(found.uncounted.size(), "op", "ops") + " whose arithmetic is not counted");
  if (!found.assumptions.empty()) parts.push_back(counted(found.assumptions.size(), "assumption", "assumptions"));
  if (!found.warnings.empty()) parts.push_back(counted(found.warnings.size(), "warning", "warnings"));
  return parts.empty() ? std::string() : fmt::format("{}.", fmt::join(parts, "; "));
}

}  // namespace report_summary_impl

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string title_of(const report::explanation& found) {
  const std::string sizes = sizes_of(found.grid);
  return fmt::format("{} on {}{}{}{}", found.module_name,
                     counted(static_cast<std::size_t>(found.partitions), "device", "devices"),
                     sizes.empty() ? "" : ": ", sizes,
                     found.replicas == 1 ? "" : fmt::format(", in each of {} replicas", found.replicas));
}

std::string effect_of(const report::advice& change, const report::explanation& found) {
  std::vector<std::string> saved;
  std::vector<std::string> added;
  const auto note = [&](double amount, const std::string& spelled) {
    if (amount != 0) (amount > 0 ? saved : added).push_back(spelled);
  };
  const auto& [seconds, bytes, flops, peak_bytes] = change.saves;
  if (seconds) note(*seconds, fmt::format("{} ({:.0f}%)", in_seconds(*seconds), 100 * *seconds / found.time->seconds));
  note(static_cast<double>(bytes), in_bytes(std::abs(bytes)) + " received");
  note(flops, in_flops(std::abs(flops)));
  note(static_cast<double>(peak_bytes), in_bytes(std::abs(peak_bytes)) + " of memory");
  return fmt::format("That saves {}{}{}.", fmt::join(saved, ", "), added.empty() ? "" : "; it adds ",
                     fmt::join(added, ", "));
}

decltype(document::summary) summary_of(const shown_report& shown) {
  using namespace report_summary_impl;
  const report::explanation& found = shown.found;
  decltype(document::summary) lines{{"Memory", verdict_of(found)}};
  lines.emplace_back("Time", found.time ? time_of(*found.time) : "Name a machine, such as h100, for a forecast.");
  lines.emplace_back("Traffic", found.collectives.empty()
                                    ? "No device receives anything."
                                    : fmt::format("Each device receives {}.", in_bytes(found.bytes)));
  if (!found.advice.empty()) {
    const report::advice& best = found.advice[0];
    const std::string place = shown.place_of(best.sites[0].source);
    lines.emplace_back(
        "Advice", fmt::format("{}{}{} {}", place, place.empty() ? "" : ": ", best.content, effect_of(best, found)));
  }
  if (std::string caveats = caveats_of(found); !caveats.empty()) lines.emplace_back("Caveats", std::move(caveats));
  return lines;
}

}  // namespace tessera::show::detail
