// Module: reading it, printing it, and the passes that give another.
#include <tessera/driver/read.hpp>
#include <tessera/hlo/optimize.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/stablehlo.hpp>
#include <tessera/report/source_op.hpp>
#include <tessera/spmd/common_mesh.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/spmd/propagate.hpp>

#include "modules.hpp"
#include "options.hpp"

namespace tessera::python {
namespace {

held_module parse_text(nb::handle contents, nb::handle name) {
  auto source =
      std::make_shared<const source_file>(source_file{bytes_of(name, "name"), bytes_of(contents, "a module")});
  const auto read = [&]() -> result<hlo::module> {
    TESSERA_TRY_ASSIGN(hlo::module program, driver::parse_source(*source));
    TESSERA_TRY(driver::verify_module(program));
    return program;
  };
  hlo::module program = value_of(without_gil(read), *source);
  return {std::move(program), std::move(source)};
}

nb::str as_hlo(const held_module& held) {
  return str_of(without_gil([&] { return hlo::print(held.program()); }));
}

nb::str as_stablehlo(const held_module& held, bool shardings) {
  const auto work = [&] { return hlo::print_stablehlo(held.program(), {.shardings = shardings}); };
  return str_of(held.value_of(without_gil(work)));
}

held_module propagated(const held_module& held, const nb::kwargs& keywords) {
  partitioner_call call(held, keywords);
  const auto work = [&]() -> result<hlo::module> {
    TESSERA_TRY(held.check_is_whole());
    return propagate(held.program(), call.how);
  };
  return {call.run(work), held.state->source};
}

held_module partitioned(const held_module& held, const nb::kwargs& keywords) {
  partitioner_call call(held, keywords);
  const auto work = [&]() -> result<partition_result> {
    TESSERA_TRY(held.check_is_whole());
    return partition(held.program(), call.how);
  };
  return {call.run(work).program, held.state->source};
}

held_module optimized(const held_module& held, nb::handle devices, nb::handle replicas) {
  const driver::device_options counts{count_from(devices, "devices"), count_from(replicas, "replicas")};
  const auto work = [&]() -> result<hlo::module> {
    hlo::module program = held.program();
    TESSERA_TRY(driver::take_as_written(program, counts, {}, driver::option_style::keywords));
    TESSERA_TRY(hlo::optimize_collectives(program));
    return program;
  };
  return {held.value_of(without_gil(work)), held.state->source};
}

mesh common_mesh_of(const held_module& held, nb::handle devices) {
  const std::optional<int> count = count_from(devices, "devices");
  return without_gil(
      [&] { return common_mesh(held.program(), count ? *count : named_device_count(held.program()).value_or(1)); });
}

nb::str summary_of(const held_module& held) {
  return nb::str("<Module {!r} of {} instructions>")
      .format(str_of(held.program().header.name), held.program().instruction_count());
}

}  // namespace

std::vector<text> held_module::origin_notes(std::span<const source_span> places) const {
  std::vector<text> notes;
  notes.reserve(places.size());
  for (const report::source_op& op : report::sources_at(program(), places))
    notes.push_back(op.file.empty() ? text() : concat("\n  note: this op comes from ", op.file, ':', op.line));
  return notes;
}

result<hlo::module> held_module::as_per_device(const driver::device_options& counts) const {
  hlo::module copy = program();
  TESSERA_TRY(driver::take_as_per_device(copy, counts, driver::option_style::keywords));
  return copy;
}

result<void> held_module::check_is_whole() const {
  return driver::check_is_whole(program(), driver::option_style::keywords);
}

void bind_modules(nb::module_& package) {
  nb::class_<held_module> type(package, "Module", "A whole module or a per-device program. It is immutable.");
  type.def_prop_ro("name", [](const held_module& held) { return str_of(held.program().header.name); })
      .def_prop_ro(
          "devices", [](const held_module& held) { return driver::counts_of(held.program()).devices; },
          "The number of partitions that it states or its shardings name, or None.")
      .def_prop_ro(
          "replicas", [](const held_module& held) { return held.program().header.replica_count; },
          "The number of replicas that it states, or None.")
      .def("common_mesh", &common_mesh_of, "devices"_a = nb::none(),
           "One mesh whose whole axes make up those of all its annotations, for the option `boundary_mesh`.")
      .def("propagate", &propagated, "options"_a, "The same module, with the sharding inferred for each instruction.")
      .def("partition", &partitioned, "options"_a, "The program that each device runs.")
      .def("optimize", &optimized, nb::kw_only(), "devices"_a = nb::none(), "replicas"_a = nb::none(),
           "A per-device program after the collective rewrites.")
      .def("to_stablehlo", &as_stablehlo, nb::kw_only(), "shardings"_a = true,
           "StableHLO text. Without `shardings`, a per-device program can be called inside a `shard_map`.")
      .def("__str__", &as_hlo)
      .def("__repr__", &summary_of)
      .def("__getstate__", &as_hlo)
      .def("__setstate__", [](held_module* made, nb::handle contents) {
        new (made) held_module(parse_text(contents, str_of("<pickle>")));
      });
  bind_instructions(package, type);
  bind_reports(package, type);
  bind_running(package, type);
  bind_searches(package, type);
  package.def("parse", &parse_text, "text"_a, "name"_a = "<string>",
              "Reads and verifies HLO or StableHLO text. Errors and reports call the text `name`.");
}

}  // namespace tessera::python
