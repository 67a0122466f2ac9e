#include <algorithm>
#include <utility>

#include <tessera/hlo/detail/tuples.hpp>
#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/runtime/layout_modes.hpp>
#include <tessera/tiles/detail/scanner.hpp>

namespace tessera {
namespace detail::layout_modes_impl {

/// The frontend attributes of the arguments, or of the results.
struct keys {
  std::string_view modes;
  std::string_view spaces;
};

constexpr keys argument_keys{"arg_layout_modes", "arg_memory_spaces"};
constexpr keys result_keys{"out_layout_modes", "out_memory_spaces"};

/// The entry's parameters, or its root.
using end_list = std::span<const hlo::instruction_id>;

/// The shapes that each have one mode.
inline std::vector<const shape*> parts_of(const hlo::module& program, end_list ends) {
  std::vector<const shape*> parts;
  if (ends.size() == 1 && program.shape_of(ends[0]).is_tuple()) {
    for (const shape& element : program.shape_of(ends[0]).elements) parts.push_back(&element);
  } else {
    for (const hlo::instruction_id id : ends) parts.push_back(&program.shape_of(id));
  }
  return parts;
}

inline result<int> parse_memory_space(std::string_view source) {
  int space = 0;
  if (scanner in(source); in.read_number(space) && in.expect_end()) return space;
  return invalid_input("'", source, "' is no memory space").with_note("give its number, such as 0 or 5");
}

/// The items of a frontend attribute, which has semicolons between them.
template <class T>
result<std::optional<std::vector<T>>> read_items(const hlo::module& program, std::string_view key,
                                                 result<T> (*parse)(std::string_view)) {
  const std::optional<std::string> spelled = hlo::frontend_attribute(program.raw_attributes(), key);
  if (!spelled) return std::nullopt;
  std::vector<T> items;
  for (std::string_view rest = *spelled; !rest.empty();) {
    const std::string_view piece = rest.substr(0, rest.find(';'));
    rest.remove_prefix(std::min(rest.size(), piece.size() + 1));
    if (piece.empty()) continue;
    result<T> item = parse(piece);
    if (!item) return std::move(item).error().with_prefix("in ", key, ", ");
    items.push_back(*std::move(item));
  }
  return items;
}

inline result<std::vector<layout_mode>> read_modes(const hlo::module& program, keys key, end_list ends) {
  TESSERA_TRY_ASSIGN(const auto given, read_items(program, key.modes, parse_layout_mode));
  TESSERA_TRY_ASSIGN(const auto spaces, read_items(program, key.spaces, parse_memory_space));
  std::vector<layout_mode> modes =
      given.value_or(std::vector<layout_mode>(spaces ? spaces->size() : parts_of(program, ends).size()));
  if (!spaces) return modes;
  if (spaces->size() != modes.size()) {
    return invalid_input(key.spaces, " has ", spaces->size(), " entries, but ", key.modes, " has ", modes.size());
  }
  for (std::size_t index = 0; index < modes.size(); ++index) modes[index].memory_space = (*spaces)[index];
  return modes;
}

/// `all` is the text of the frontend attributes.
inline void write_modes(std::string& all, keys key, std::span<const layout_mode> modes) {
  all = hlo::with_frontend_attribute(all, {key.modes, hlo::quote(concat(joined(modes, ";")))});
  std::vector<int> spaces(modes.size());
  std::ranges::transform(modes, spaces.begin(), &layout_mode::memory_space);
  all = std::ranges::count(spaces, 0) == std::ssize(spaces)
            ? hlo::without_frontend_attributes(all, key.spaces)
            : hlo::with_frontend_attribute(all, {key.spaces, hlo::quote(concat(joined(spaces, ";")))});
}

inline result<int> memory_space_of(std::string_view kind) {
  if (kind == "device") return 0;
  if (kind == "pinned_host" || kind == "unpinned_host") return host_memory_space;
  return invalid_input("'", kind, "' is no memory kind").with_note("give device, pinned_host or unpinned_host");
}

inline result<std::vector<layout_mode>> modes_of_ports(std::span<const function_port> ports) {
  if (ports.size() == 1 && ports[0].tuple_size) {
    if (ports[0].layout_mode) return unsupported("a layout mode on a lone tuple is not supported");
    if (ports[0].memory_kind) return unsupported("a memory kind on a lone tuple is not supported");
    return std::vector<layout_mode>(static_cast<std::size_t>(std::max(*ports[0].tuple_size, 0)));
  }
  std::vector<layout_mode> modes(ports.size());
  for (std::size_t index = 0; index < ports.size(); ++index) {
    TESSERA_TRY_ASSIGN(modes[index], parse_layout_mode(ports[index].layout_mode.value_or("default")));
    TESSERA_TRY_ASSIGN(modes[index].memory_space, memory_space_of(ports[index].memory_kind.value_or("device")));
  }
  return modes;
}

/// Writes S(space) where XLA does, in place of any that is there. Space 0 leaves the layout as it is.
inline void set_memory_space(layout& order, int space) {
  if (space == 0) return;
  std::string& details = order.details;
  const std::size_t place =
      std::min({details.find("S("), details.find("SC("), details.find("P("), details.find("M("), details.size()});
  if (details.compare(place, 2, "S(") == 0) details.erase(place, details.find(')', place) + 1 - place);
  details.insert(place, concat("S(", space, ')').view());
}

inline result<void> check_layout(const shape& array) {
  if (check_valid(array)) return {};
  return invalid_input("the layout {", joined(array.layout.value_or(layout()).minor_to_major), "} does not fit ",
                       array_shape(array.type, array.sizes));
}

inline result<void> choose_layout(shape& array, const sharding& how, const layout_chooser& choose) {
  const bool fits = !how.is_tuple() && (!how.device_count() || check_fits(how, array.rank(), *how.device_count()));
  if (!fits) return invalid_input("the sharding ", how, " does not fit ", array);
  TESSERA_TRY_ASSIGN(array.layout, choose(array_shape(array.type, tile_sizes(how, array.sizes))));
  return check_layout(array);
}

/// Calls act(array, its sharding) for each leaf of `whole`, which is the shape of that instruction.
template <class Act>
result<void> for_each_sharded_leaf(shape& whole, const sharding* annotation, const Act& act) {
  result<void> outcome;
  std::size_t leaf = 0;
  hlo::detail::for_each_leaf(whole, [&](shape& array, const dim_list& /*index*/) {
    const bool has_own = annotation != nullptr && annotation->is_tuple() && leaf < annotation->elements().size();
    if (outcome)
      outcome = act(array, has_own ? annotation->elements()[leaf] : annotation != nullptr ? *annotation : sharding());
    ++leaf;
  });
  return outcome;
}

inline result<std::vector<shape>> shapes_for(const hlo::module& program, end_list ends,
                                             std::span<const layout_mode> modes, std::string_view noun,
                                             const layout_chooser& choose) {
  const std::vector<const shape*> parts = parts_of(program, ends);
  std::vector<const layout_mode*> by_leaf;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (int count = leaf_count(*parts[part]); count > 0; --count) {
      const std::size_t index = modes.size() == parts.size() ? part : by_leaf.size();
      by_leaf.push_back(index < modes.size() ? &modes[index] : nullptr);
    }
  }
  if (modes.size() != parts.size() && modes.size() != by_leaf.size()) {
    return invalid_input("there are ", modes.size(), " layout modes for ", parts.size(), ' ', noun);
  }
  auto next = by_leaf.begin();
  const auto apply = [&](shape& array, const sharding& how) -> result<void> {
    const layout_mode& mode = **next++;
    array.layout.reset();
    if (!array.is_array() || mode.choice == layout_choice::automatic) return {};
    array.layout = mode.given;
    if (mode.choice == layout_choice::compact) TESSERA_TRY(choose_layout(array, how, choose));
    set_memory_space(*array.layout, mode.memory_space);
    return check_layout(array);
  };
  std::vector<shape> shapes;
  for (const hlo::instruction_id id : ends) {
    TESSERA_TRY(for_each_sharded_leaf(shapes.emplace_back(program.shape_of(id)), program.sharding_of(id), apply));
  }
  return shapes;
}

/// `given` is null if the options say nothing of this parameter or result.
inline result<shape> completed(const hlo::module& program, hlo::instruction_id id, const shape* given,
                               const layout_chooser& choose) {
  shape whole = given != nullptr ? *given : program.shape_of(id);
  if (!compatible(whole, program.shape_of(id))) {
    return invalid_input("the options give a layout for ", whole, ", but %", program.name_of(id), " is ",
                         program.shape_of(id));
  }
  const auto complete = [&](shape& array, const sharding& how) -> result<void> {
    if (!array.is_array()) return {};
    return given != nullptr && array.layout ? check_layout(array) : choose_layout(array, how, choose);
  };
  TESSERA_TRY(for_each_sharded_leaf(whole, program.sharding_of(id), complete));
  return whole;
}

}  // namespace detail::layout_modes_impl

result<layout_mode> parse_layout_mode(std::string_view source) {
  if (source == "default") return layout_mode();
  if (source == "auto") return layout_mode{layout_choice::automatic};
  // A layout is read as that of an array with a dimension for each of its numbers.
  const std::string_view order = source.substr(0, source.find(':'));
  const bool is_scalar = order.find_first_of("0123456789") == std::string_view::npos;
  const extents ones(is_scalar ? 0 : static_cast<int>(std::ranges::count(order, ',')) + 1, 1);
  const result<shape> read = hlo::parse_shape(concat("f32[", joined(ones), ']', source));
  if (source.starts_with('{') && read) return layout_mode{layout_choice::given, read->layout.value_or(layout())};
  return invalid_input("'", source, "' is no layout mode").with_note("give default, auto or a layout such as {0,1}");
}

void append_to(text& out, const layout_mode& mode) {
  if (mode.choice != layout_choice::given) {
    out << (mode.choice == layout_choice::compact ? "default" : "auto");
    return;
  }
  out << '{' << joined(mode.given.minor_to_major) << (mode.given.details.empty() ? "" : ":") << mode.given.details
      << '}';
}

result<layout_modes> layout_modes_of(const hlo::module& program) {
  using namespace detail::layout_modes_impl;
  const hlo::instruction_id root = program.root(program.entry());
  layout_modes modes;
  TESSERA_TRY_ASSIGN(modes.arguments, read_modes(program, argument_keys, program.parameters(program.entry())));
  TESSERA_TRY_ASSIGN(modes.results, read_modes(program, result_keys, {&root, 1}));
  return modes;
}

void set_layout_modes(hlo::module& program, const layout_modes& modes) {
  using namespace detail::layout_modes_impl;
  std::string all(hlo::find_attribute(program.raw_attributes(), "frontend_attributes").value_or(""));
  write_modes(all, argument_keys, modes.arguments);
  write_modes(all, result_keys, modes.results);
  program.set_raw_attribute({"frontend_attributes", all});
}

result<layout_modes> layout_modes_of(const function_ports& main) {
  layout_modes modes;
  TESSERA_TRY_ASSIGN(modes.arguments, detail::layout_modes_impl::modes_of_ports(main.arguments));
  TESSERA_TRY_ASSIGN(modes.results, detail::layout_modes_impl::modes_of_ports(main.results));
  return modes;
}

result<layout> row_major_layout(const shape& tile) {
  layout order;
  for (int dim = tile.rank(); dim-- > 0;) order.minor_to_major.push_back(dim);
  return order;
}

result<signature> shapes_for_modes(const hlo::module& program, const layout_modes& modes,
                                   const layout_chooser& choose) {
  using namespace detail::layout_modes_impl;
  const hlo::instruction_id root = program.root(program.entry());
  signature shapes;
  TESSERA_TRY_ASSIGN(shapes.parameters,
                     shapes_for(program, program.parameters(program.entry()), modes.arguments, "arguments", choose));
  TESSERA_TRY_ASSIGN(std::vector<shape> results, shapes_for(program, {&root, 1}, modes.results, "results", choose));
  shapes.result = std::move(results[0]);
  return shapes;
}

result<void> apply_layout_modes(compile_options& options, const hlo::module& program, const layout_modes& modes,
                                const layout_chooser& choose) {
  TESSERA_TRY_ASSIGN(signature shapes, shapes_for_modes(program, modes, choose));
  options.argument_layouts = std::move(shapes.parameters);
  options.result_layout = std::move(shapes.result);
  return {};
}

result<void> resolve_layouts(compile_options& options, const hlo::module& program, const layout_chooser& choose) {
  using detail::layout_modes_impl::completed;
  const std::span<const hlo::instruction_id> parameters = program.parameters(program.entry());
  if (options.argument_layouts && options.argument_layouts->size() != parameters.size()) {
    return invalid_input("the options have ", options.argument_layouts->size(), " argument layouts for ",
                         parameters.size(), " parameters");
  }
  std::vector<shape> arguments(parameters.size());
  for (std::size_t number = 0; number < parameters.size(); ++number) {
    const shape* const given = options.argument_layouts ? &(*options.argument_layouts)[number] : nullptr;
    TESSERA_TRY_ASSIGN(arguments[number], completed(program, parameters[number], given, choose));
  }
  const shape* const given = options.result_layout ? &*options.result_layout : nullptr;
  TESSERA_TRY_ASSIGN(options.result_layout, completed(program, program.root(program.entry()), given, choose));
  options.argument_layouts = std::move(arguments);
  return {};
}

}  // namespace tessera
