#include <nlohmann/json.hpp>

#include <tessera/show/detail/shown_report.hpp>

namespace tessera::show {
namespace detail::report_json_impl {

using json = nlohmann::ordered_json;

template <class T>
std::string spelled(const T& value) {
  return std::string(concat(value).view());
}

template <class Items, class Convert>
json array_of(const Items& items, Convert convert) {
  json list = json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

template <class T>
json or_null(const std::optional<T>& given) {
  return given ? json(*given) : json();
}

std::string dumped(const json& whole) { return whole.dump(2, ' ', false, json::error_handler_t::replace) + '\n'; }

json mesh_json(const mesh& grid) {
  return array_of(grid.axes(),
                  [](const mesh_axis& each) -> json { return {{"name", spelled(each.name)}, {"size", each.size}}; });
}

json summary_json(const report::summary& given) {
  return {{"seconds", or_null(given.seconds)},
          {"bytes", given.bytes},
          {"flops", given.flops},
          {"peak_bytes", given.peak_bytes},
          {"unknowns", given.unknowns}};
}

/// Adds the times of collectives, if there is a machine.
json with_times(json object, const shown_report& shown, const auto& timed) {
  if (shown.found.time) object.update({{"seconds", timed.seconds}, {"exposed_seconds", timed.exposed_seconds}});
  return object;
}

json source_json(const shown_report& shown, const report::source_op& source) {
  if (source.opcode.empty()) return nullptr;
  return {{"name", source.name},       {"opcode", source.opcode}, {"hlo_line", shown.line_of(source)},
          {"op_name", source.op_name}, {"file", source.file},     {"line", source.line}};
}

json collective_json(const shown_report& shown, const report::collective& each) {
  const auto annotation = [&](const report::annotation& given) -> json {
    return {{"source", source_json(shown, given.source)}, {"sharding", spelled(given.how)}};
  };
  json change;
  if (each.change)
    change = {
        {"shape", spelled(each.change->whole)}, {"from", spelled(each.change->from)}, {"to", spelled(each.change->to)}};
  return with_times({{"opcode", spelled(each.code)},
                     {"shape", spelled(each.received)},
                     {"bytes", each.bytes},
                     {"bytes_each", each.bytes_each},
                     {"runs", each.runs},
                     {"runs_are_guessed", each.runs_are_guessed},
                     {"is_counted", each.is_counted},
                     {"axes", each.axes},
                     {"source", source_json(shown, each.source)},
                     {"cause", each.cause},
                     {"annotations", array_of(each.annotations, annotation)},
                     {"change", change}},
                    shown, each);
}

json memory_json(const shown_report& shown) {
  if (!shown.found.memory) return {{"error", shown.found.why_no_memory}};
  const report::memory_use& memory = *shown.found.memory;
  const auto buffer = [&](const report::held_buffer& each) -> json {
    return {{"bytes", each.bytes},
            {"kind", spelled(name_of(each.kind))},
            {"role", spelled(name_of(each.role))},
            {"shape", each.held.is_array() ? json(spelled(each.held)) : json()},
            {"is_donated", each.is_donated},
            {"source", source_json(shown, each.source)}};
  };
  json by_role;
  for (int role = 0; const std::int64_t bytes : memory.by_role)
    by_role[spelled(name_of(report::array_role{role++}))] = bytes;
  const std::optional<std::int64_t> limit = shown.found.memory_limit;
  return {{"peak_bytes", memory.peak_bytes},
          {"limit_bytes", or_null(limit)},
          {"fits", limit ? json(memory.peak_bytes <= *limit) : json()},
          {"by_role", by_role},
          {"host_bytes", memory.host_bytes},
          {"cpu_executor_bytes", memory.cpu_executor_bytes},
          {"peak_step", memory.peak_step},
          {"peak_at", source_json(shown, memory.peak_at)},
          {"buffers", array_of(memory.buffers, buffer)},
          {"over_time", memory.over_time}};
}

json time_json(const report::step_time& time) {
  return {{"machine", time.machine},
          {"seconds", time.seconds},
          {"serial_seconds", time.serial_seconds()},
          {"share_of_peak", time.share_of_peak},
          {"products", time.products},
          {"memory", time.memory},
          {"collectives", time.collectives},
          {"host_transfers", time.host_transfers},
          {"exposed_collectives", time.exposed_collectives},
          {"exposed_host_transfers", time.exposed_host_transfers}};
}

json advice_json(const shown_report& shown, const report::advice& each) {
  const auto site = [&](const report::annotation_site& given) -> json {
    return {{"source", source_json(shown, given.source)}, {"leaf", or_null(given.leaf)}};
  };
  const auto tiles = [](const std::optional<sharding>& how) {
    return how ? json(spelled(how->without_annotations())) : json();
  };
  const report::saving& saves = each.saves;
  return {{"content", each.content},
          {"action", !each.from ? "add" : (each.to ? "change" : "drop")},
          {"sites", array_of(each.sites, site)},
          {"result", or_null(each.result)},
          {"from", tiles(each.from)},
          {"to", tiles(each.to)},
          {"to_named", each.to ? json(spelled(*each.to)) : json()},
          {"saves",
           {{"seconds", or_null(saves.seconds)},
            {"bytes", saves.bytes},
            {"flops", saves.flops},
            {"peak_bytes", saves.peak_bytes}}}};
}

json comparison_json(const shown_report& shown, const report::comparison& against) {
  const auto pair = [&](const report::paired_collectives& each) -> json {
    return {{"opcode", spelled(each.code)},
            {"shape", spelled(each.received)},
            {"axes", each.axes},
            {"source", source_json(shown, each.source)},
            {"ours", {{"runs", each.ours.runs}, {"bytes", each.ours.bytes}}},
            {"theirs", {{"runs", each.theirs.runs}, {"bytes", each.theirs.bytes}}}};
  };
  json object = summary_json(against.theirs);
  object["collectives"] = array_of(against.collectives, pair);
  return object;
}

}  // namespace detail::report_json_impl

std::string to_json(const report::mesh_ranking& ranking) {
  using namespace detail::report_json_impl;
  const auto shape = [](const report::swept_mesh& each) {
    json object{{"mesh", mesh_json(each.grid)}, {"fits", each.fits}};
    object.update(each.refusal.empty() ? summary_json(each.figures) : json{{"error", each.refusal}});
    return object;
  };
  return dumped({{"format", 1},
                 {"module_name", ranking.module_name},
                 {"limit_bytes", or_null(ranking.memory_limit)},
                 {"meshes", array_of(ranking.meshes, shape)}});
}

std::string to_json(const report::explanation& found, const source_file& source) {
  using namespace detail::report_json_impl;
  const detail::shown_report shown(found, source);
  const auto total = [&](const report::axis_total& each) {
    return with_times({{"axes", each.axes}, {"bytes", each.bytes}, {"runs", each.runs}}, shown, each);
  };
  const auto uncounted = [&](const report::uncounted_op& each) -> json {
    return {{"name", each.name}, {"runs", each.runs}, {"source", source_json(shown, each.source)}};
  };
  const auto work = [&](const report::redundant_work& each) -> json {
    return {{"flops", each.flops}, {"shape", spelled(each.whole)}, {"source", source_json(shown, each.source)}};
  };
  const auto note = [&](const auto& each) -> json {
    return {{"content", each.content}, {"source", source_json(shown, each.source)}};
  };
  json whole{
      {"format", 1},
      {"module_name", found.module_name},
      {"replicas", found.replicas},
      {"partitions", found.partitions},
      {"mesh", mesh_json(found.grid)},
      {"bytes", found.bytes},
      {"collectives", array_of(found.collectives, [&](const auto& each) { return collective_json(shown, each); })},
      {"totals", array_of(found.totals, total)},
      {"flops", found.flops},
      {"redundant_flops", or_null(found.redundant_flops)},
      {"redundant", array_of(found.redundant, work)},
      {"memory", memory_json(shown)},
      {"assumptions", array_of(found.assumptions, note)},
      {"uncounted", array_of(found.uncounted, uncounted)},
      {"warnings", array_of(found.warnings, note)},
      {"advice", array_of(found.advice, [&](const auto& each) { return advice_json(shown, each); })}};
  if (found.time) whole["time"] = time_json(*found.time);
  if (found.against) whole["against"] = comparison_json(shown, *found.against);
  return dumped(whole);
}

}  // namespace tessera::show
