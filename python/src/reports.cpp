// Module.explain, Report and Collective.
#include <tessera/show/report.hpp>

#include "modules.hpp"
#include "options.hpp"

namespace tessera::python {
namespace {

struct held_report : report::explanation {
  std::shared_ptr<const source_file> source;
};

held_report explained(const held_module& held, bool is_partitioned, nb::handle axes, const nb::kwargs& keywords) {
  const mesh grid = axes.is_none() ? mesh() : mesh_from(axes);
  partitioner_call call(held, keywords);
  if (!call.counts.devices && !grid.empty()) call.how.devices = call.counts.devices = grid.device_count();
  const auto work = [&]() -> result<report::explanation> {
    if (!is_partitioned) {
      TESSERA_TRY(held.check_is_whole());
      return report::explain(held.program(), call.how, grid);
    }
    if (call.how.max_replicated_bytes) return invalid_input("max_replicated cannot go with partitioned=True");
    TESSERA_TRY_ASSIGN(const hlo::module per_device, held.as_per_device(call.counts));
    return report::explain_partitioned(per_device, grid, call.how.machine);
  };
  return {call.run(work), held.state->source};
}

nb::str report_text(const held_report& found, int rows) { return str_of(show::to_text(found, *found.source, rows)); }

nb::str report_html(const held_report& found, show::html_form form) {
  return str_of(without_gil([&] { return show::to_html(found, *found.source, form); }));
}

void bind_collective(nb::module_& package) {
  using report::collective;
  nb::class_<collective>(package, "Collective", "One collective of a report: what it costs, and why it is there.")
      .def_prop_ro("opcode", [](const collective& each) { return spelled(each.code); })
      .def_ro("shape", &collective::received, "That of its result.")
      .def_ro("bytes", &collective::bytes, "What a device receives from all its runs.")
      .def_ro("bytes_each", &collective::bytes_each, "What a device receives each time it runs.")
      .def_ro("runs", &collective::runs, "The trips of the loops around it.")
      .def_ro("is_counted", &collective::is_counted,
              "Of a conditional's branches, only the costliest is in the totals.")
      .def_prop_ro(
          "axes", [](const collective& each) { return tuple_of(each.axes, &str_of); },
          "Those of the mesh along which its devices differ.")
      .def_prop_ro(
          "source", [](const collective& each) { return str_of(each.source.name); },
          "The name of the module's instruction that it works for.")
      .def_prop_ro(
          "op_name", [](const collective& each) { return str_of(each.source.op_name); },
          "The frontend's name for that instruction.")
      .def_prop_ro(
          "cause", [](const collective& each) { return str_of(each.cause); }, "One sentence.")
      .def("__repr__", [](const collective& each) {
        return str_of(concat("<Collective ", each.code, ' ', each.received, " of ", each.bytes, " bytes>"));
      });
}

}  // namespace

void bind_reports(nb::module_& package, nb::class_<held_module>& type) {
  bind_collective(package);
  const auto as_text = [](const held_report& found) { return report_text(found, show::default_rows); };
  nb::class_<held_report>(package, "Report", "What each device receives, computes and holds, and why.")
      .def_ro("bytes", &held_report::bytes, "What one device receives in one run.")
      .def_prop_ro(
          "collectives", [](const held_report& found) { return tuple_of(found.collectives); }, "Largest first.")
      .def_prop_ro(
          "collective_count", [](const held_report& found) { return found.collectives.size(); },
          "How many there are. One in a loop counts once.")
      .def_ro("flops", &held_report::flops, "Those of dots and convolutions, on each device.")
      .def_ro("redundant_flops", &held_report::redundant_flops,
              "Those beyond a device's share. None for a per-device program.")
      .def_prop_ro(
          "peak_bytes",
          [](const held_report& found) {
            return found.memory ? std::optional(found.memory->peak_bytes) : std::nullopt;
          },
          "The most that one device holds. None if it cannot be predicted.")
      .def_prop_ro(
          "assumptions",
          [](const held_report& found) {
            return tuple_of(found.assumptions, [](const report::assumption& each) { return str_of(each.content); });
          },
          "A sentence for each thing that it takes for granted, so that the real program may communicate more.")
      .def_ro("devices", &held_report::partitions)
      .def_ro("replicas", &held_report::replicas)
      .def_ro("mesh", &held_report::grid, "The mesh whose axes it names.")
      .def(
          "to_text",
          [](const held_report& found, nb::handle top) {
            return report_text(found, count_from(top, "top").value_or(show::default_rows));
          },
          "top"_a = show::default_rows, "With at most `top` rows in each list.")
      .def("to_json",
           [](const held_report& found) {
             return str_of(without_gil([&] { return show::to_json(found, *found.source); }));
           })
      .def(
          "to_html", [](const held_report& found) { return report_html(found, show::html_form::page); },
          "A page that needs no other file.")
      .def("__str__", as_text)
      .def("__repr__", as_text)
      .def("_repr_html_", [](const held_report& found) { return report_html(found, show::html_form::element); });
  type.def("explain", &explained, "partitioned"_a = false, "mesh"_a = nb::none(), "options"_a,
           "Partitions it, unless it is `partitioned` already, and reports on the result. `mesh` names the axes.");
}

}  // namespace tessera::python
