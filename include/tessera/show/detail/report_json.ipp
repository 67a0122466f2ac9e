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
  return {{"opcode", spelled(each.code)},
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
          {"change", change}};
}

json memory_json(const shown_report& shown) {
  if (!shown.found.memory) return {{"error", shown.found.why_no_memory}};
  const report::memory_use& memory = *shown.found.memory;
  const auto buffer = [&](const report::held_buffer& each) -> json {
    return {{"bytes", each.bytes},
            {"kind", spelled(name_of(each.kind))},
            {"is_donated", each.is_donated},
            {"source", source_json(shown, each.source)}};
  };
  return {{"peak_bytes", memory.peak_bytes},
          {"cpu_executor_bytes", memory.cpu_executor_bytes},
          {"peak_step", memory.peak_step},
          {"peak_at", source_json(shown, memory.peak_at)},
          {"buffers", array_of(memory.buffers, buffer)},
          {"over_time", memory.over_time}};
}

}  // namespace detail::report_json_impl

std::string to_json(const report::explanation& found, const source_file& source) {
  using namespace detail::report_json_impl;
  const detail::shown_report shown(found, source);
  const auto axis = [](const mesh_axis& each) -> json { return {{"name", spelled(each.name)}, {"size", each.size}}; };
  const auto total = [](const report::axis_total& each) -> json {
    return {{"axes", each.axes}, {"bytes", each.bytes}, {"runs", each.runs}};
  };
  const auto work = [&](const report::redundant_work& each) -> json {
    return {{"flops", each.flops}, {"source", source_json(shown, each.source)}};
  };
  const auto assumption = [&](const report::assumption& each) -> json {
    return {{"content", each.content}, {"source", source_json(shown, each.source)}};
  };
  json whole{
      {"format", 1},
      {"module_name", found.module_name},
      {"replicas", found.replicas},
      {"partitions", found.partitions},
      {"mesh", array_of(found.grid.axes(), axis)},
      {"bytes", found.bytes},
      {"collectives", array_of(found.collectives, [&](const auto& each) { return collective_json(shown, each); })},
      {"totals", array_of(found.totals, total)},
      {"flops", found.flops},
      {"redundant_flops", found.redundant_flops ? json(*found.redundant_flops) : json()},
      {"redundant", array_of(found.redundant, work)},
      {"memory", memory_json(shown)},
      {"assumptions", array_of(found.assumptions, assumption)}};
  if (const std::optional<report::step_time>& time = found.time) {
    whole["time"] = {{"machine", time->machine},
                     {"seconds", time->total()},
                     {"products", time->products},
                     {"memory", time->memory},
                     {"collectives", time->collectives}};
  }
  return whole.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace tessera::show
