// Loops and conditionals, as jumps.
//
//          carried = initial                    jump by the index to first, second
//   again: the condition                first:  the branch; results = its values
//          jump by it to body, done             jump to done
//   body:  the body                     second: the branch; results = its values
//          carried = its values                 jump to done
//          jump to again                done:
//   done:
//
// The body writes buffers of its own, which keeps fusion simple. `update_in_place` then makes most of the copies idle.
#include <unordered_set>
#include <utility>

#include <tessera/exec/detail/lowering.hpp>
#include <tessera/exec/detail/passes.hpp>

namespace tessera::exec::detail::control_flow {

inline constexpr int max_region_depth = 64;

/// Emits a jump to the next step, and returns its position. More targets can be added once they are known.
inline std::size_t end_block(plan_builder& out, leaf_refs choice = {}) {
  out.emit(jump{{out.draft.steps.size() + 1}}, std::move(choice), {});
  return out.draft.steps.size() - 1;
}

inline std::vector<std::size_t>& targets_of(plan_builder& out, std::size_t position) {
  return std::get<jump>(out.draft.steps[position].work).targets;
}

/// An index is itself. A pred is 0 if true and 1 if false, which is the order of a conditional's branches.
inline array_ref as_choice(plan_builder& out, const array_ref& selector) {
  if (selector.type != element_type::pred) return out.dense(out.convert(selector, element_type::s32));
  return out.convert(out.apply(opcode::xor_, selector, out.filled(selector.type, {}, 1)), element_type::s32);
}

inline result<leaf_refs> lower_region(plan_builder& out, const instruction& in, std::size_t callee,
                                      const leaf_refs& arguments) {
  if (out.region_depth >= max_region_depth) {
    return unsupported("loops and conditionals are nested more than ", max_region_depth, " deep");
  }
  step_origin origin = out.origin;
  ++out.region_depth;
  result<leaf_refs> values = lower_computation(out, in.program, in.program.callees(in.id)[callee], arguments);
  --out.region_depth;
  out.origin = std::move(origin);
  return values;
}

}  // namespace tessera::exec::detail::control_flow

namespace tessera::exec::detail {

result<leaf_refs> lower_while(plan_builder& out, const instruction& in) {
  leaf_refs carried;
  for (const array_ref& initial : in.operands) carried.push_back(initial.byte_size() > 0 ? out.copy(initial) : initial);
  const std::size_t again = control_flow::end_block(out) + 1;
  TESSERA_TRY_ASSIGN(const leaf_refs goes_on, control_flow::lower_region(out, in, 0, carried));
  const std::size_t test = control_flow::end_block(out, {control_flow::as_choice(out, goes_on[0])});
  const std::size_t first_local = out.draft.buffers.size();
  TESSERA_TRY_ASSIGN(leaf_refs next, control_flow::lower_region(out, in, 1, carried));

  std::vector<std::size_t> changed;
  std::unordered_set<buffer_id> handed_on;
  std::unordered_map<buffer_id, buffer_id> invariants;  // The loop reads these where they lie, and the copy is unused.
  for (std::size_t leaf = 0; leaf < carried.size(); ++leaf) {
    if (carried[leaf].byte_size() == 0) continue;
    array_ref& value = next[leaf];
    value = out.convert(value, carried[leaf].type);
    if (is_whole(out.draft, value) && value.buffer == carried[leaf].buffer) {
      if (is_whole(out.draft, in.operands[leaf])) invariants.emplace(value.buffer, in.operands[leaf].buffer);
      carried[leaf] = in.operands[leaf];
      continue;
    }
    const bool is_local =
        hlo::index_of(value.buffer) >= first_local && out.draft[value.buffer].role == buffer_role::temporary;
    if (!is_local || !is_whole(out.draft, value) || !handed_on.insert(value.buffer).second) value = out.copy(value);
    changed.push_back(leaf);
  }
  control_flow::end_block(out);
  for (const std::size_t leaf : changed) out.copy(next[leaf], carried[leaf]);
  out.emit(jump{{again}}, {}, {});
  control_flow::targets_of(out, test).push_back(out.draft.steps.size());
  rename_buffers(std::span(out.draft.steps).subspan(again), invariants);
  return carried;
}

result<leaf_refs> lower_conditional(plan_builder& out, const instruction& in) {
  leaf_refs results;
  for (const shape* leaf : leaves(in.result_shape)) results.push_back(out.allocate(leaf->type, leaf->sizes));
  const std::size_t fork = control_flow::end_block(out, {control_flow::as_choice(out, in.operands[0])});

  std::vector<std::size_t> exits;
  leaf_refs common;  // What every branch gives is from outside, and needs no copy.
  auto first = in.operands.begin() + 1;
  for (const hlo::instruction_id operand : in.program.operands(in.id).subspan(1)) {
    if (!exits.empty()) control_flow::targets_of(out, fork).push_back(out.draft.steps.size());
    const leaf_refs arguments(first, first + leaf_count(in.program.shape_of(operand)));
    first += std::ssize(arguments);
    TESSERA_TRY_ASSIGN(const leaf_refs values, control_flow::lower_region(out, in, exits.size(), arguments));
    if (exits.empty()) common = values;
    for (std::size_t leaf = 0; leaf < results.size(); ++leaf) {
      if (results[leaf].byte_size() > 0) out.copy(out.convert(values[leaf], results[leaf].type), results[leaf]);
      if (values[leaf] != common[leaf] || values[leaf].type != results[leaf].type) common[leaf] = results[leaf];
    }
    exits.push_back(control_flow::end_block(out));
  }
  for (const std::size_t exit : exits) control_flow::targets_of(out, exit) = {out.draft.steps.size()};
  return common;
}

}  // namespace tessera::exec::detail
