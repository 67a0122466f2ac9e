// Module.search, and the plan that it returns.
#include <atomic>
#include <chrono>
#include <thread>

#include <tessera/driver/explain.hpp>
#include <tessera/search/search.hpp>
#include <tessera/show/plan.hpp>

#include "modules.hpp"
#include "options.hpp"

namespace tessera::python {
namespace {

struct found_plan : search::plan {
  std::shared_ptr<const source_file> source;
};

found_plan searched(const held_module& held, nb::handle axes, nb::handle time_limit, const nb::kwargs& keywords) {
  partitioner_call call(held, keywords);
  const std::optional<double> seconds = amount_from(time_limit, "time_limit");
  const auto start = std::chrono::steady_clock::now();
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> is_interrupted = false;
  const auto should_stop = [&] {
    if (std::this_thread::get_id() == caller && !is_interrupted) {
      const nb::gil_scoped_acquire gil;
      is_interrupted = PyErr_CheckSignals() != 0;
    }
    return is_interrupted ||
           (seconds && std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() >= *seconds);
  };
  const search::search_options searching{
      axes.is_none() ? mesh() : mesh_from(axes), should_stop, {}, driver::on_all_cores};
  result<search::plan> found = without_gil([&]() -> result<search::plan> {
    TESSERA_TRY(held.check_is_whole());
    return search::find_plan(held.program(), call.how, searching);
  });
  // Ctrl-C asks for the best plan so far. What any other signal's handler has raised goes on to the caller.
  if (is_interrupted && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) == 0) throw nb::python_error();
  PyErr_Clear();
  return {call.run([&] { return std::move(found); }), held.state->source};
}

nb::tuple shardings_of(const std::vector<search::planned_array>& arrays) {
  return tuple_of(arrays, [](const search::planned_array& each) { return nb::cast(each.how); });
}

}  // namespace

void bind_searches(nb::module_& package, nb::class_<held_module>& type) {
  const auto as_str = [](const found_plan& found) { return str_of(show::to_text(found)); };
  nb::class_<found_plan>(package, "Plan", "The mesh and shardings that a search has found. It prints in words.")
      .def_prop_ro(
          "module", [](const found_plan& found) { return held_module(found.program, found.source); },
          "With the annotations.")
      .def_ro("mesh", &found_plan::grid)
      .def_prop_ro(
          "parameter_shardings", [](const found_plan& found) { return shardings_of(found.parameters); },
          "One for each array.")
      .def_prop_ro(
          "result_shardings", [](const found_plan& found) { return shardings_of(found.results); },
          "One for each array.")
      .def_prop_ro(
          "seconds", [](const found_plan& found) { return found.figures.serial_seconds; },
          "Of one run, if nothing overlaps.")
      .def_prop_ro(
          "peak_bytes", [](const found_plan& found) { return found.figures.peak_bytes; },
          "The most that one device holds.")
      .def_ro("was_stopped", &found_plan::was_stopped, "Whether Ctrl-C or the time limit ended the search.")
      .def("__str__", as_str)
      .def("__repr__", as_str);
  type.def("search", &searched, "mesh"_a = nb::none(), nb::kw_only(), "time_limit"_a = nb::none(), "options"_a,
           "Finds the shardings, and without `mesh` the mesh, that make it fastest on `machine` within `memory`.");
}

}  // namespace tessera::python
