// The module's own line, its meshes and its functions, with the attributes of their arguments and results.
#include <algorithm>

#include <tessera/hlo/aliases.hpp>
#include <tessera/hlo/detail/stablehlo/ports.hpp>
#include <tessera/hlo/detail/stablehlo/printer.hpp>
#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/hlo/views.hpp>
#include <tessera/ir/detail/markers.hpp>

namespace tessera::hlo::detail::stablehlo {
namespace print_module_impl {

/// The entries of the dictionary of each argument, or of each result.
class port_list {
 public:
  explicit port_list(std::size_t count) : entries_(count) {}

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] std::string dictionary(std::size_t port) const {
    return entries_[port].empty() ? "" : entries_[port] + '}';
  }

  void add(std::size_t port, std::string_view entry) {
    if (!entry.empty()) entries_[port].append(entries_[port].empty() ? " {" : ", ") += entry;
  }

  /// Adds the layouts and the memory kinds that the header lists, if it has one for each port.
  void add_memory(const module& program, port_keys keys) {
    for (const std::string_view key : {keys.layout_modes, keys.memory_spaces}) {
      const std::string listed = frontend_attribute(program.raw_attributes(), key).value_or("");
      if (listed.empty() || std::cmp_not_equal(std::ranges::count(listed, ';') + 1, size())) continue;
      for (std::size_t port = 0, start = 0; port < size(); ++port) {
        const std::string item = listed.substr(start, listed.find(';', start) - start);
        start += item.size() + 1;
        const auto* const kind = std::ranges::find(memory_kinds, item, &memory_kind::space);
        if (key == keys.layout_modes) add(port, "mhlo.layout_mode = " + as_string(item));
        if (key == keys.memory_spaces && kind != memory_kinds.end())
          add(port, "mhlo.memory_kind = " + as_string(kind->name));
      }
    }
  }

 private:
  std::vector<std::string> entries_;
};

inline result<void> add_donation(const module& program, port_list& arguments) {
  TESSERA_TRY_ASSIGN(const std::vector<io_alias> aliases, aliases_of(program));
  TESSERA_TRY_ASSIGN(const std::vector<entry_leaf> donors, buffer_donors_of(program));
  std::vector<bool> is_given(arguments.size());
  const auto give = [&](const entry_leaf& parameter, std::string_view entry) {
    const auto port = static_cast<std::size_t>(parameter.leaf);
    if (!is_given[port]) arguments.add(port, entry);
    is_given[port] = true;
  };
  for (const io_alias& each : aliases)
    give(each.parameter, concat("tf.aliasing_output = ", each.result.leaf, " : i32"));
  for (const entry_leaf& each : donors) give(each, "jax.buffer_donor = true");
  return {};
}

/// Also notes each sharding in its value, so that the parameter does not repeat it.
inline result<void> add_argument_shardings(printer& out, computation_id id, value_list& values, port_list& arguments) {
  std::span<const sharding> in_header;
  if (const std::optional<shardy_header>& header = out.shardings.shardy.header(); header && id == out.program.entry()) {
    if (!header->tuple_args_shardings) return header->tuple_args_shardings.error();
    if (header->tuple_args_shardings->size() == arguments.size()) in_header = *header->tuple_args_shardings;
  }
  std::size_t port = 0;
  for (const instruction_id parameter : out.program.parameters(id)) {
    TESSERA_TRY_ASSIGN(const std::span<const sharding> given, out.shardings.of(parameter));
    for (std::size_t leaf = 0; std::cmp_less(leaf, out.types_of(parameter).size()); ++leaf, ++port) {
      if (given.empty() && in_header.empty()) continue;
      const sharding& own = in_header.empty() ? given[leaf % given.size()] : in_header[port];
      arguments.add(port, out.shardings.port_attribute(own));
      values[static_cast<int>(port)].annotation = &own;
    }
  }
  return {};
}

inline result<void> add_result_shardings(printer& out, computation_id id, port_list& results) {
  const module& program = out.program;
  const instruction_id root = program.root(id);
  TESSERA_TRY_ASSIGN(std::span<const sharding> given, out.shardings.of(root));
  const bool root_binds = id == program.entry() && program.opcode_of(root) == opcode::tuple;
  const std::span<const sharding> of_root = root_binds ? given : given.first(0);
  if (const std::optional<shardy_header>& header = out.shardings.shardy.header()) {
    if (!header->tuple_results_shardings) return header->tuple_results_shardings.error();
    given = id == program.entry() ? std::span<const sharding>(*header->tuple_results_shardings) : given.first(0);
  }
  const std::span<const instruction_id> parts = tuple_operands(program, root).value_or(std::span(&root, 1));
  for (std::size_t port = 0; port < results.size(); ++port) {
    std::span<const sharding> own = given.empty() ? given : given.subspan(port % given.size(), 1);
    // Shardy's spelling pins a result with a marker.
    if (own.empty() && parts.size() == results.size()) {
      instruction_id part = parts[port];
      const instruction_id tuple = whole_of(program, part);
      if (tuple != part && tuple_operands(program, tuple) && program.operands(tuple).size() == 1)
        part = program.operands(tuple)[0];
      if (call_target_of(program.op_of(part)) == "xla.sdy.FuncResultSharding") {
        TESSERA_TRY_ASSIGN(own, out.shardings.of(part));
        if (own.size() == 1) out.result_markers.insert(part);
      }
    }
    // The partitioner honours the root's own sharding too.
    if (own.empty() && !of_root.empty() && of_root[port % of_root.size()].kind() != sharding_kind::unknown)
      own = of_root.subspan(port % of_root.size(), 1);
    if (!own.empty()) results.add(port, out.shardings.port_attribute(own[0]));
  }
  return {};
}

}  // namespace print_module_impl

std::string_view printer::symbol_of(computation_id callee) {
  std::string_view& symbol = symbols_[index_of(callee)];
  if (!symbol.empty()) return symbol;
  std::string name(callee == program.entry() ? "main" : program.name_of(callee));
  std::ranges::replace_if(name, [](char letter) { return !is_in(identifier_characters, letter); }, '_');
  name.insert(0, name.empty() || name.front() <= '9' ? "@_" : "@");
  while (taken_symbols_.contains(name)) (name += '_') += std::to_string(functions_.size());
  functions_.push_back(callee);
  return symbol = *taken_symbols_.insert(text_.store(name)).first;
}

result<void> printer::write_function(computation_id id, std::string_view symbol) {
  using namespace print_module_impl;
  const bool is_entry = id == program.entry();
  value_list values;
  std::vector<instruction_id> sources;
  for (const instruction_id parameter : program.parameters(id)) {
    values.append(new_values(types_of(parameter)));
    sources.resize(static_cast<std::size_t>(values.size()), parameter);
  }
  const type_list& types = types_of(program.root(id));
  port_list arguments(sources.size());
  port_list results(static_cast<std::size_t>(types.size()));
  if (options.shardings) {
    TESSERA_TRY(add_argument_shardings(*this, id, values, arguments));
    TESSERA_TRY(add_result_shardings(*this, id, results));
  }
  if (options.shardings && is_entry) {
    TESSERA_TRY(add_donation(program, arguments));
    arguments.add_memory(program, argument_keys);
    results.add_memory(program, result_keys);
  }

  out_.append(is_entry ? "  func.func public " : "  func.func private ").append(symbol) += '(';
  for (std::size_t port = 0; const printed_value& value : values) {
    if (port > 0) out_ += ", ";
    put(value);
    out_.append(": ").append(value.type) += arguments.dictionary(port);
    put_location(sources[port++]);
  }
  out_ += ") -> (";
  for (std::size_t port = 0; const std::string_view type : types) {
    out_.append(port > 0 ? ", " : "").append(type) += results.dictionary(port);
    ++port;
  }
  out_ += ") {\n";
  indent_ = 4;
  TESSERA_TRY_ASSIGN(const value_list returned, write_block(id, values));
  put_return("return", returned);
  out_ += "  }\n";
  return {};
}

result<void> printer::write_header() {
  const device_counts counts = program.header.counts();
  text attributes;
  const std::string frontend = frontend_dictionary(program.raw_attributes(), [](std::string_view key) {
    return !key.ends_with("_layout_modes") && !key.ends_with("_memory_spaces");
  });
  if (!frontend.empty()) attributes << ", mhlo.frontend_attributes = " << frontend;
  if (program.header.num_partitions) attributes << ", mhlo.num_partitions = " << counts.partitions << " : i32";
  if (program.header.replica_count) attributes << ", mhlo.num_replicas = " << counts.replicas << " : i32";
  if (is_per_device) attributes << ", " << per_device_key;
  out_.append("module @") += as_string(program.header.name);
  if (!attributes.empty()) out_.append(" attributes {").append(attributes.view().substr(2)) += '}';
  out_ += " {\n";
  if (!options.shardings || !shardings.uses_shardy()) return {};
  if (const result<mesh_table>& meshes = shardings.shardy.header()->meshes; !meshes) return meshes.error();
  for (const auto& [name, grid] : shardings.meshes()) {
    text line = concat("  sdy.mesh @", as_string(name), " = ");
    append_shardy_mesh(line, grid);
    out_ += (line << '\n').view();
  }
  return {};
}

/// Finds what the printing of one instruction must know of all the others.
result<void> printer::survey() {
  // As JAX does, so that they meet no channel of the program that this one is merged into.
  if (!options.shardings) shared_channel = 1;
  for (const instruction_id id : all_instructions(program)) {
    for (const computation_id callee : program.callees(id)) ++uses_[index_of(callee)];
    if (tessera::detail::marker_of(program.op_of(id)) == tessera::detail::marker_kind::local_to_global &&
        !program.operands(id).empty())
      manual_exits.emplace(whole_of(program, program.operands(id)[0]), id);
    const auto enters_region = [&](instruction_id operand) {
      return tessera::detail::marker_of(program.op_of(whole_of(program, operand))) ==
             tessera::detail::marker_kind::global_to_local;
    };
    if (program.opcode_of(id) != opcode::call && program.opcode_of(id) != opcode::get_tuple_element &&
        std::ranges::any_of(program.operands(id), enters_region)) {
      return unsupported("a manual region whose ops are not in a call").at(program.place_of(id));
    }
    if (starts_transfer(program.opcode_of(id)) && find_attribute(program.raw_attributes(id), "channel_id") == "1" &&
        find_attribute(program.raw_attributes(id), "is_host_transfer") == "true") {
      shared_channel.reset();
    }
    type_list& types = types_[index_of(program.shape_id_of(id))];
    if (!types.empty()) continue;
    for (const shape* const leaf : leaves(program.shape_of(id))) {
      std::string spelled;
      if (result<void> known = append_type(spelled, *leaf); !known)
        return std::move(known).error().at(program.place_of(id));
      types.push_back(text_.store(spelled));
    }
  }
  return {};
}

result<std::string> printer::print() && {
  constexpr std::size_t typical_line = 128;
  out_.reserve(typical_line * program.instruction_count());
  TESSERA_TRY(survey());
  TESSERA_TRY(write_header());
  symbol_of(program.entry());
  for (std::size_t next = 0; next < functions_.size(); ++next)
    TESSERA_TRY(write_function(functions_[next], symbols_[index_of(functions_[next])]));
  out_.append("}\n") += locations_.aliases();
  return std::move(out_);
}

}  // namespace tessera::hlo::detail::stablehlo
