// Gives each live node its op's factor rule, which is all that propagation and most lowerings know about the op.
//
//   dot(f32[8,64], f32[64,32])        (i, k), (k, j) -> (i, j), from ir/rules.hpp
//   a custom call                     from its handler, or else from its attribute xla.sdy.sharding_rule
//   a custom call with neither        no rule: the node turns opaque, and will run on whole arrays

#include <tessera/hlo/combiner.hpp>
#include <tessera/ir/rules.hpp>
#include <tessera/sharding/detail/whole_axes.hpp>
#include <tessera/spmd/declared_rule.hpp>
#include <tessera/spmd/detail/flatten/flatten.hpp>
#include <tessera/spmd/detail/ops/builtin_handlers.hpp>
#include <tessera/spmd/detail/ops/op_rules.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {
namespace attach_rules_impl {

class rule_finder {
 public:
  rule_finder(graph& flat, const spmd_options& options)
      : graph_(flat), registry_(options.rules), limits_{options.reshard.mesh_axes, options.padded_tiles} {}

  result<void> attach(node& at) {
    if (rule_use_of(at) == rule_use::none) return {};
    if (at.kind == node_kind::enter_manual || at.kind == node_kind::leave_manual) return set(at, boundary_rule(at));
    switch (at.code) {
      case opcode::bitcast: return set(at, bitcast_rule(graph_, at));
      case opcode::custom_call: return attach_custom(at);
      case opcode::scaled_dot: return set(at, builtin::scaled_dot_rule(call_of_node(graph_, at).site()));
      default: at.rule = builtin_rule(at);
    }
    if (at.rule) return {};
    return unsupported("the op ", graph_.op_of(at).name(), " cannot be partitioned by this build");
  }

 private:
  using exchange = factor_map::exchange;

  std::optional<rule_id> builtin_rule(const node& at) {
    // Elementwise ops share one rule whatever they compute, and so all that is remembered about it.
    const bool pointwise = is_elementwise(at.code) && at.code != opcode::bitcast_convert;
    const auto callees = graph_.source.callees(at.source);
    const std::optional<opcode> combiner =
        pointwise || callees.empty() ? std::nullopt : hlo::combiner_of(graph_.source, callees.back());
    memo_key key(pointwise, at.operand_count, pointwise ? hlo::op_id{} : graph_.source.op_id_of(at.source),
                 combiner.value_or(opcode::unknown));
    for (const value_id tensor : graph_.tensors(at)) key.add(graph_.values[tensor].type);
    return known_.get(key, [&]() -> std::optional<rule_id> {
      const call_of_node described(graph_, at);
      const op_arrays arrays = described.site().arrays;
      const std::optional<sharding_rule> rule =
          pointwise ? elementwise_rule(arrays) : rule_for(graph_.op_of(at), arrays, combiner);
      if (!rule) return std::nullopt;
      return add(at, *rule, arrays);
    });
  }

  /// Outside, a dimension is the manual axes' factor and then the one that the region sees: (mi) -> (i).
  [[nodiscard]] sharding_rule boundary_rule(const node& at) const {
    const bool enters = at.kind == node_kind::enter_manual;
    const shape& whole = graph_.type_of(graph_.tensors(at)[enters ? 0 : 1]);
    sharding_rule rule;
    for (int dim = 0; dim < whole.rank(); ++dim) {
      const int count = graph_.placements[at.cuts].tile_count(dim);
      if (whole[dim] % count != 0) continue;
      if (count > 1) rule.add({count, factor_kind::exchanged}, {{!enters, 0, dim}});
      rule.add_parallel(whole[dim] / count, {operand_dim(0, dim), result_dim(0, dim)});
    }
    return rule;
  }

  result<void> attach_custom(node& at) {
    const call_of_node described(graph_, at);
    const custom_call_site& call = described.site();
    const op_handler* const handler = handler_for(call, registry_);
    const bool has_rule = handler != nullptr && handler->rule;
    const bool has_lowering = handler != nullptr && handler->lower;
    const auto& attributes = graph_.op_of(at).as<custom_call_op>();
    if (handler != nullptr && handler->on_every_device) at.home = placement_id::replicated;
    const bool is_at_home =
        at.home != placement_id::replicated && (handler == nullptr || attributes.custom_call_has_side_effect);
    // A call without results is only there for its effect, and then runs on its operands' tiles.
    const bool only_acts = call.arrays.result_count() == 0 && call.arrays.operand_count() > 0 && has_rule &&
                           attributes.custom_call_has_side_effect && takes_arrays(call);
    if (is_at_home || !(is_flat_call(call) || only_acts)) {
      if (!is_at_home && has_rule)
        return unsupported("a custom call with a rule must take arrays, and give one or a tuple of them");
      if (is_at_home || !has_lowering) at.kind = node_kind::opaque;
      return {};
    }
    std::optional<declared_rule> found;
    if (has_rule) {
      TESSERA_TRY_ASSIGN(found.emplace().rule, handler->rule(call));
      if (result<void> checked = (has_lowering ? check_rule_loosely : check_rule)(found->rule, call.arrays); !checked) {
        return std::move(checked).error().with_prefix("in the rule for \"", attributes.custom_call_target, "\", ");
      }
    } else {
      TESSERA_TRY_ASSIGN(found, read_declared_rule(call));
    }
    if (!has_lowering && (!found || found->is_custom)) at.kind = node_kind::opaque;
    if (found) at.rule = add(found->rule, call.arrays, has_lowering ? exchange::lowered : exchange::gathered);
    if (found && found->rule.is_cheap() && !has_lowering && !attributes.custom_call_has_side_effect && !at.pinned) {
      graph_.values[graph_.results(at)[0]].constant_depth = 1;
    }
    return {};
  }

  result<void> set(node& at, const result<sharding_rule>& rule) {
    if (!rule) return rule.error();
    at.rule = add(at, *rule, call_of_node(graph_, at).site().arrays);
    return {};
  }

  rule_id add(const node& at, const sharding_rule& rule, op_arrays arrays) {
    return add(rule, arrays, rule_use_of(at) == rule_use::gathers ? exchange::gathered : exchange::lowered);
  }

  rule_id add(const sharding_rule& rule, op_arrays arrays, exchange exchanged) {
    graph_.rules.emplace_back(rule, arrays, exchanged, limits_);
    return rule_id{static_cast<std::uint32_t>(graph_.rules.size() - 1)};
  }

  graph& graph_;
  const rule_registry& registry_;
  tiling_limits limits_;
  memo<std::optional<rule_id>> known_;
};

}  // namespace attach_rules_impl

result<void> attach_rules(graph& flat, const spmd_options& options, node_id first) {
  if (!options.reshard.mesh_axes.empty()) TESSERA_TRY(check_mesh_axes(options.reshard.mesh_axes, flat.device_count));
  attach_rules_impl::rule_finder finder(flat, options);
  for (const node_id id : flat.live_nodes) {
    node& at = flat.nodes[id];
    if (hlo::index_of(id) < hlo::index_of(first)) continue;
    if (result<void> attached = finder.attach(at); !attached) return flat.blame(at, std::move(attached).error());
  }
  return {};
}

}  // namespace tessera::detail
