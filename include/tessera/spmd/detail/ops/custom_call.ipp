// A custom call is lowered by its handler, runs on tiles as its rule allows, or is opaque and runs on whole arrays.
//
//   with the rule (i, j) -> (i, j)     f32[8,4] split by rows is called on f32[2,4], and without a rule on all of it

#include <algorithm>

#include <tessera/spmd/detail/ops/builtin_handlers.hpp>
#include <tessera/spmd/detail/ops/custom_call.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>

namespace tessera::detail {
namespace custom_call_impl {

/// Whether it has a side effect that must not happen twice for the same data.
inline bool guards_its_effect(const graph& flat, const node& at, const op_handler* handler) {
  return flat.op_of(at).as<custom_call_op>().custom_call_has_side_effect &&
         !flat.placements[at.cuts].replicated_axes().empty() && (handler == nullptr || !handler->may_replicate);
}

/// `parallelism` is how many devices would have different data.
inline error repeated_effect(const graph& flat, const node& at, int parallelism) {
  const text who = parallelism == 1 ? text("every device") : concat(flat.device_count / parallelism, " devices");
  return invalid_input("the custom call \"", flat.op_of(at).as<custom_call_op>().custom_call_target,
                       "\" has a side effect, which ", who, " would repeat", parallelism == 1 ? "" : " for each tile")
      .with_note(
          "give it a sharding such as {maximal device=0}, or a rule and a sharding that split it among all "
          "devices, or register it with may_replicate");
}

/// How often the effect happens is for the shardings to say, not the prices.
inline strategy strategy_for_effect(chooser& choices, const node& at) {
  const graph& flat = choices.flat;
  const auto tensors = flat.tensors(at);
  const auto following = [&](std::size_t tensor) {
    const placement_id where = flat.values[tensors[tensor]].where;
    return choices.strategies.following(at, static_cast<int>(tensor), choices.flat.inside(at.cuts, where));
  };
  if (!flat.results(at).empty() && at.cuts == placement_id::replicated) {
    return choices.strategies.following(at, static_cast<int>(at.operand_count), flat.values[flat.results(at)[0]].where);
  }
  strategy widest = following(tensors.size() - 1);
  for (std::size_t tensor = 0; tensor + 1 < tensors.size(); ++tensor)
    widest = std::ranges::max(widest, following(tensor), {}, &strategy::parallelism);
  return widest;
}

}  // namespace custom_call_impl

forecast forecasts::custom_call() noexcept {
  return {[](chooser& choices, const node& at) -> std::optional<strategy> {
    const call_of_node call(choices.flat, at);
    const op_handler* const handler = handler_for(call.site(), choices.options.rules);
    const bool has_effect = choices.flat.op_of(at).as<custom_call_op>().custom_call_has_side_effect;
    if (has_effect || (handler != nullptr && handler->lower)) return std::nullopt;
    return choose_strategy(choices, at);
  }};
}

void lower_custom_call(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const call_of_node call(flat, at);
  const op_handler* const handler = handler_for(call.site(), context.options.rules);
  if (handler != nullptr && handler->lower) {
    if (result<void> done = site_access::lower(context, at, call.site(), *handler); !done) {
      context.fail(at, std::move(done).error());
    }
  } else if (const bool guards = custom_call_impl::guards_its_effect(flat, at, handler);
             guards || flat.results(at).empty()) {
    const strategy chosen = custom_call_impl::strategy_for_effect(context.choices, at);
    if (guards && chosen.parallelism < flat.device_count)
      context.fail(at, custom_call_impl::repeated_effect(flat, at, chosen.parallelism));
    define_results(context, at, chosen, run_on_tiles(context, at, chosen), flat.rule_of(at).combiner());
  } else {
    lower_by_rule(context, at);
  }
}

void lower_scaled_dot(partitioner& context, const node& at) {
  const call_of_node call(context.flat, at);
  result<void> done = site_access::lower(context, at, call.site(), {.lower = builtin::lower_scaled_dot});
  if (!done) context.fail(at, std::move(done).error());
}

void lower_opaque_call(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  const bool is_local = at.cuts != placement_id::replicated && flat.placements[at.cuts].replicated_axes().empty();
  if (at.home == placement_id::replicated && !is_local && flat.device_count > 1) {
    const call_of_node call(flat, at);
    const op_handler* const handler = handler_for(call.site(), context.options.rules);
    if (custom_call_impl::guards_its_effect(flat, at, handler)) {
      context.fail(at,
                   custom_call_impl::repeated_effect(flat, at, index_count(flat.placements[at.cuts].manual_axes())));
      return;
    }
    if (handler == nullptr) {
      context.log(log_level::warning, at, "the custom call \"", flat.op_of(at).as<custom_call_op>().custom_call_target,
                  at.rule ? "\" has only a rule marked custom" : "\" has no sharding rule",
                  ", so every device runs it on gathered operands");
    }
  }
  lower_unsplit(context, at);
}

}  // namespace tessera::detail
