// Module.explain, Module.sweep, and what they return.
#include <tessera/driver/explain.hpp>
#include <tessera/show/report.hpp>

#include "modules.hpp"
#include "options.hpp"

namespace tessera::python {
namespace {

struct held_report : report::explanation {
  std::shared_ptr<const source_file> source;
};

mesh mesh_for(partitioner_call& call, nb::handle axes) {
  mesh grid = axes.is_none() ? mesh() : mesh_from(axes);
  if (!call.counts.devices && !grid.empty()) call.how.devices = call.counts.devices = grid.device_count();
  return grid;
}

held_report explained(const held_module& held, bool is_partitioned, nb::handle axes, const held_module* against,
                      nb::handle advice, const nb::kwargs& keywords) {
  partitioner_call call(held, keywords);
  driver::report_request request{is_partitioned, mesh_for(call, axes)};
  if (!nb::isinstance<nb::bool_>(advice)) request.trials = count_from(advice, "advice");
  if (advice.is(nb::bool_(false))) request.trials = 0;
  if (against != nullptr) request.against = &against->program();
  const auto work = [&]() -> result<report::explanation> {
    if (!is_partitioned) {
      TESSERA_TRY(held.check_is_whole());
      return driver::explain(held.program(), call.how, request);
    }
    if (call.how.max_replicated_bytes) return invalid_input("max_replicated cannot go with partitioned=True");
    TESSERA_TRY_ASSIGN(const hlo::module per_device, held.as_per_device(call.counts));
    return driver::explain(per_device, call.how, request);
  };
  return {call.run(work), held.state->source};
}

report::mesh_ranking swept(const held_module& held, nb::handle axes, const nb::kwargs& keywords) {
  partitioner_call call(held, keywords);
  const mesh grid = mesh_for(call, axes);
  return call.run([&]() -> result<report::mesh_ranking> {
    TESSERA_TRY(held.check_is_whole());
    return report::sweep(held.program(), call.how, grid, driver::on_all_cores);
  });
}

/// The methods that print a report or a sweep. `with` calls a function of show/report.hpp on one, and on more
/// arguments.
template <class Shown>
void bind_formats(nb::class_<Shown>& type, auto with) {
  const auto as_text = [with](const Shown& shown, int rows) {
    return str_of(with(shown, [&](const auto&... given) { return show::to_text(given..., rows); }));
  };
  const auto as_html = [with](const Shown& shown, show::html_form form) {
    return str_of(
        without_gil([&] { return with(shown, [&](const auto&... given) { return show::to_html(given..., form); }); }));
  };
  const auto as_str = [as_text](const Shown& shown) { return as_text(shown, show::default_rows); };
  type.def(
          "to_text",
          [as_text](const Shown& shown, nb::handle top) {
            return as_text(shown, count_from(top, "top").value_or(show::default_rows));
          },
          "top"_a = show::default_rows, "With at most `top` rows in each list.")
      .def("to_json",
           [with](const Shown& shown) {
             return str_of(without_gil(
                 [&] { return with(shown, [](const auto&... given) { return show::to_json(given...); }); }));
           })
      .def(
          "to_html", [as_html](const Shown& shown) { return as_html(shown, show::html_form::page); },
          "A page that needs no other file.")
      .def("__str__", as_str)
      .def("__repr__", as_str)
      .def("_repr_html_", [as_html](const Shown& shown) { return as_html(shown, show::html_form::element); });
}

void bind_sweep(nb::module_& package) {
  using report::swept_mesh;
  nb::class_<swept_mesh>(package, "SweptMesh", "One shape of the mesh, with the figures of one device.")
      .def_ro("mesh", &swept_mesh::grid)
      .def_ro("fits", &swept_mesh::fits, "Whether it can be partitioned, within the limit on memory if there is one.")
      .def_prop_ro(
          "seconds", [](const swept_mesh& each) { return each.figures.seconds; }, "None without a machine.")
      .def_prop_ro("bytes", [](const swept_mesh& each) { return each.figures.bytes; })
      .def_prop_ro("peak_bytes", [](const swept_mesh& each) { return each.figures.peak_bytes; })
      .def_prop_ro(
          "refusal", [](const swept_mesh& each) { return str_of(each.refusal); },
          "Why it cannot be partitioned, or empty.");
  nb::class_<report::mesh_ranking> ranking(package, "Sweep", "Every shape of a mesh.");
  ranking.def_prop_ro(
      "meshes", [](const report::mesh_ranking& found) { return tuple_of(found.meshes); }, "The best first.");
  bind_formats(ranking, [](const report::mesh_ranking& found, auto print) { return print(found); });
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
  bind_sweep(package);
  nb::class_<held_report> shown(package, "Report", "What each device receives, computes and holds, and why.");
  bind_formats(shown, [](const held_report& found, auto print) { return print(found, *found.source); });
  shown.def_ro("bytes", &held_report::bytes, "What one device receives in one run.")
      .def_prop_ro(
          "collectives", [](const held_report& found) { return tuple_of(found.collectives); }, "Largest first.")
      .def_prop_ro(
          "collective_count", [](const held_report& found) { return found.collectives.size(); },
          "How many there are. One in a loop counts once.")
      .def_ro("flops", &held_report::flops, "Those of dots, convolutions and attention, on each device.")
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
      .def_prop_ro(
          "fits",
          [](const held_report& found) {
            return found.memory && found.memory_limit ? std::optional(found.memory->peak_bytes <= *found.memory_limit)
                                                      : std::nullopt;
          },
          "Whether the peak is within `memory`, or the machine's. None without either.")
      .def_prop_ro(
          "seconds", [](const held_report& found) { return found.sum().seconds; },
          "The forecast for one run. None without a machine.")
      .def_prop_ro(
          "advice",
          [](const held_report& found) {
            return tuple_of(found.advice, [](const report::advice& each) { return str_of(each.content); });
          },
          "A sentence for each change that would pay, the best first. to_json() has their places and savings.")
      .def_ro("devices", &held_report::partitions)
      .def_ro("replicas", &held_report::replicas)
      .def_ro("mesh", &held_report::grid, "The mesh whose axes it names.");
  type.def("explain", &explained, "partitioned"_a = false, "mesh"_a = nb::none(), nb::kw_only(),
           "against"_a.none() = nb::none(), "advice"_a = true, "options"_a,
           "Partitions it for `mesh`, unless it is `partitioned` already, and reports on the result. `against` is a "
           "per-device program to compare with. `advice` may be the number of changes to try.");
  type.def("sweep", &swept, "mesh"_a = nb::none(), "options"_a,
           "Ranks every way of sharing the devices among the axes of `mesh`, by default the module's own.");
}

}  // namespace tessera::python
