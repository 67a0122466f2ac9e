#include <algorithm>

#include <tessera/hlo/frontend_attributes.hpp>
#include <tessera/ir/detail/markers.hpp>
#include <tessera/report/detail/array_flow.hpp>
#include <tessera/report/detail/host_memory.hpp>
#include <tessera/runtime/layout_modes.hpp>

namespace tessera::report::detail {
namespace host_memory_impl {

using enum array_flow::direction;

inline bool names_host(const shape& array) {
  return array.layout && array.layout->details.find(concat("S(", host_memory_space, ')').view()) != std::string::npos;
}

inline bool is_move(const kernel& each) {
  return each.kind == kernel_kind::to_host || each.kind == kernel_kind::to_device;
}

/// Those that a layout or the module's header puts there.
inline std::vector<array_id> declared_on_host(const kernel_program& program) {
  std::vector<array_id> found;
  for (const array_id id : program.arrays.ids()) {
    if (names_host(*program.arrays[id].form)) found.push_back(id);
  }
  const std::vector<array_id>& parameters = program.entry().parameters;
  const result<layout_modes> modes = layout_modes_of(program.source);
  for (std::size_t index = 0; modes && modes->arguments.size() == parameters.size() && index < parameters.size();
       ++index) {
    if (modes->arguments[index].memory_space == host_memory_space) found.push_back(parameters[index]);
  }
  if (const std::optional<signature>& stated = program.source.header.entry_computation_layout) {
    const shape all = tuple_shape(stated->parameters);
    for (std::size_t index = 0; const shape* leaf : leaves(all)) {
      if (names_host(*leaf) && index < parameters.size()) found.push_back(parameters[index]);
      ++index;
    }
  }
  return found;
}

/// Slices and updates work on an array where it lies.
inline bool keeps_memory(const kernel& each) { return each.kind == kernel_kind::stream && each.only_moves; }

inline void add_fetched_arguments(const kernel_program& program, const array_flow& flow, std::vector<array_id>& found) {
  // JAX marks every result with its memory if it marks one.
  array_flow::array_set is_returned(program.arrays.size());
  for (const array_id id : program.entry().results) is_returned[id] = 1;
  const auto fetches = [&](const kernel& each) {
    return each.kind == kernel_kind::to_device && is_returned[each.writes[0].array] == 0;
  };
  const auto uses = [&](const kernel& each) { return !keeps_memory(each) && !is_move(each); };
  const auto is_fetched = flow.reach(flow.ends_of(backwards, fetches), backwards, keeps_memory);
  const auto is_used = flow.reach(flow.ends_of(backwards, uses), backwards, keeps_memory);
  for (const array_id id : program.entry().parameters) {
    if (is_fetched[id] != 0 && is_used[id] == 0) found.push_back(id);
  }
}

}  // namespace host_memory_impl

std::optional<kernel_kind> memory_move_of(const hlo::module& program, hlo::instruction_id id) {
  const shape& made = program.shape_of(id);
  if (synchronous_form(program.opcode_of(id)) == opcode::copy) {
    const bool is_there = host_memory_impl::names_host(program.shape_of(program.operands(id)[0]));
    if (host_memory_impl::names_host(made.elements.empty() ? made : made.elements[0]) == is_there) return std::nullopt;
    return is_there ? kernel_kind::to_device : kernel_kind::to_host;
  }
  const auto* const call = program.op_of(id).get_if<custom_call_op>();
  if (call == nullptr || !made.is_array() || program.operands(id).size() != 1) return std::nullopt;
  if (tessera::detail::moves_to_host(
          *call, hlo::frontend_attribute(program.raw_attributes(id), tessera::detail::placement_key)))
    return kernel_kind::to_host;
  const bool fetches =
      call->custom_call_target == "MoveToDevice" || call->custom_call_target == "annotate_device_placement";
  return fetches ? std::optional(kernel_kind::to_device) : std::nullopt;
}

void find_host_arrays(kernel_program& program) {
  using namespace host_memory_impl;
  std::vector<array_id> starts = declared_on_host(program);
  const auto has_move = [&](hlo::computation_id id) {
    return std::ranges::any_of(program.routines[id].kernels, is_move);
  };
  if (starts.empty() && std::ranges::none_of(program.order, has_move)) return;

  const array_flow flow(program);
  add_fetched_arguments(program, flow, starts);
  for (const array_id id : flow.ends_of(forwards, [](const kernel& each) { return each.kind == kernel_kind::to_host; }))
    starts.push_back(id);
  array_flow::array_set is_on_host = flow.reach(starts, forwards, keeps_memory);
  const routine& entry = program.entry();
  for (std::size_t leaf = 0; leaf < entry.results.size(); ++leaf) {
    if (entry.donors[leaf] && is_on_host[entry.results[leaf]] != 0) starts.push_back(*entry.donors[leaf]);
  }
  is_on_host = flow.reach(starts, forwards, keeps_memory);
  for (const array_id id : program.arrays.ids()) program.arrays[id].is_on_host = is_on_host[id] != 0;

  for (const hlo::computation_id id : program.order) {
    for (kernel& each : program.routines[id].kernels) {
      if (!is_move(each) || each.reads.empty()) continue;
      const array_id given = each.reads[0].array;
      if ((is_on_host[given] != 0) != (each.kind == kernel_kind::to_host)) continue;
      program.arrays[each.writes[0].array].storage = given;
      each = {.kind = kernel_kind::barrier, .id = each.id, .writes = {{.array = each.writes[0].array, .base = given}}};
    }
  }
}

}  // namespace tessera::report::detail
