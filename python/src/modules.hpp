// A module as Python holds it. It never changes, so any number of threads may work on it without the GIL.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tessera/driver/annotations.hpp>
#include <tessera/driver/options.hpp>
#include <tessera/hlo/module.hpp>

#include "binding.hpp"

namespace tessera::python {

/// What a Module shares with its instructions.
struct module_state {
  hlo::module program;                        ///< It has been verified.
  std::shared_ptr<const source_file> source;  ///< What its places refer to, also after a pass.

  /// Made when it is first needed. It has a cache, which the GIL guards.
  std::optional<driver::annotation_view> annotations;
};

class held_module {
 public:
  held_module(hlo::module program, std::shared_ptr<const source_file> source)
      : state(std::make_shared<module_state>(module_state{std::move(program), std::move(source)})) {}

  std::shared_ptr<module_state> state;
  nb::object instructions;  ///< A tuple, once it has been asked for.

  [[nodiscard]] const hlo::module& program() const noexcept { return state->program; }
  [[nodiscard]] const source_file& source() const noexcept { return *state->source; }

  /// A line for the end of a message about each place, which names the user's code. Empty if the metadata names none.
  [[nodiscard]] std::vector<text> origin_notes(std::span<const source_span> places) const;
  [[nodiscard]] text origin_note(source_span place) const { return origin_notes({&place, 1})[0]; }

  /// For work on this module, whose errors have their places in its text.
  template <class T>
  T value_of(result<T>&& outcome) const {
    if (!outcome) throw_error(outcome.error(), source(), origin_note(outcome.error().place()));
    return python::value_of(std::move(outcome));
  }

  /// A copy with both device counts in its header. What is plainly a whole module is an error.
  [[nodiscard]] result<hlo::module> as_per_device(const driver::device_options& counts) const;

  /// What is plainly a per-device program is an error.
  [[nodiscard]] result<void> check_is_whole() const;
};

// Each adds its methods to Module, and the classes that they return to the package.
void bind_instructions(nb::module_& package, nb::class_<held_module>& type);
void bind_reports(nb::module_& package, nb::class_<held_module>& type);
void bind_running(nb::module_& package, nb::class_<held_module>& type);
void bind_searches(nb::module_& package, nb::class_<held_module>& type);

}  // namespace tessera::python
