// Who chooses the layout of each argument and result. A module says so in two frontend attributes:
//
//   frontend_attributes={arg_layout_modes="default;{0,1}", out_layout_modes="auto"}
//
// There is a mode for each parameter, or for each element if the only parameter is a tuple, and likewise for the
// result. `arg_memory_spaces` and `out_memory_spaces` list their memory spaces in the same way, as in "0;5".
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/runtime/compile_options.hpp>

namespace tessera {

/// XLA's number for the host's memory.
inline constexpr int host_memory_space = 5;

/// Who chooses a layout.
enum class layout_choice {
  compact,    ///< `default`: the backend's usual layout for a tile.
  automatic,  ///< `auto`: left to the compiler.
  given,      ///< The module spells the layout out.
};

/// How one argument or result is to lie in memory.
struct layout_mode {
  layout_choice choice = layout_choice::compact;  ///< Who chooses the layout.
  layout given;                                   ///< The layout, if the choice is `given`.
  int memory_space = 0;  ///< XLA's number for it, which a layout spells S(5). 0 is the device's own, and 5 the host's.

  friend bool operator==(const layout_mode&, const layout_mode&) = default;
};

/// Reads `default`, `auto`, or a layout such as `{0,1}`.
[[nodiscard]] result<layout_mode> parse_layout_mode(std::string_view source);
/// Prints what parse_layout_mode reads.
void append_to(text& out, const layout_mode& mode);

/// The modes of all of an entry's arguments and results.
struct layout_modes {
  /// One for each parameter, or for each element if the only parameter is a tuple.
  std::vector<layout_mode> arguments;
  std::vector<layout_mode> results;  ///< One for the result, or for each element if it is a tuple.

  friend bool operator==(const layout_modes&, const layout_modes&) = default;
};

/// Reads the modes from a module's frontend attributes. Without an attribute, its modes are all `default`.
[[nodiscard]] result<layout_modes> layout_modes_of(const hlo::module& program);

/// Writes the modes into a module's frontend attributes.
void set_layout_modes(hlo::module& program, const layout_modes& modes);

// From an IR in which each argument and result of the main function has an attribute, as MLIR's `mhlo.layout_mode`.

/// What another IR says of one argument or result of its main function.
struct function_port {
  std::optional<std::string> layout_mode;  ///< As `mhlo.layout_mode`, in the spelling that parse_layout_mode reads.
  std::optional<int> tuple_size;           ///< The number of its elements, if it is a tuple.
  std::optional<std::string> memory_kind;  ///< As `mhlo.memory_kind`: device, pinned_host or unpinned_host.
};

/// What another IR says of its main function.
struct function_ports {
  std::vector<function_port> arguments;  ///< One for each argument, in order.
  std::vector<function_port> results;    ///< One for each result, in order.
};

/// Specialise this with a static `main_function(const Module&)`, so that layout_modes_of can read a `Module`.
template <class Module>
struct layout_mode_traits;

/// A module of another IR that has layout_mode_traits. Its main_function() gives nothing if the module has none.
template <class Module>
concept layout_mode_source = requires(const Module& source) {
  { layout_mode_traits<Module>::main_function(source) } -> std::convertible_to<std::optional<function_ports>>;
};

/// The modes that the attributes of a main function spell.
[[nodiscard]] result<layout_modes> layout_modes_of(const function_ports& main);

/// The same, from a module of another IR. One without a main function is an error.
template <layout_mode_source Module>
[[nodiscard]] result<layout_modes> layout_modes_of(const Module& source) {
  const std::optional<function_ports> main = layout_mode_traits<Module>::main_function(source);
  if (!main) return invalid_input("the module has no main function");
  return layout_modes_of(*main);
}

// From modes to layouts.

/// The backend's layout for a tile of this shape.
using layout_chooser = std::function<result<layout>(const shape& tile)>;

/// The default layout_chooser, which makes the last dimension the most minor.
[[nodiscard]] result<layout> row_major_layout(const shape& tile);

/// The entry's whole shapes with the layouts that the modes ask for, memory spaces included; none for `auto`. The mode
/// of a nested tuple holds for all its arrays, unless there is a mode for each array.
[[nodiscard]] result<signature> shapes_for_modes(const hlo::module& program, const layout_modes& modes,
                                                 const layout_chooser& choose = row_major_layout);

/// Stores those shapes as the options' argument and result layouts.
result<void> apply_layout_modes(compile_options& options, const hlo::module& program, const layout_modes& modes,
                                const layout_chooser& choose = row_major_layout);

/// Completes the options' argument and result layouts, so that every array has one. After an error they are as they
/// were.
result<void> resolve_layouts(compile_options& options, const hlo::module& program,
                             const layout_chooser& choose = row_major_layout);

}  // namespace tessera
