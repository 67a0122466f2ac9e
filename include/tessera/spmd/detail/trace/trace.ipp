// Channels tell the partitioner's collectives apart, and last until the program is done.
#include <map>
#include <unordered_map>
#include <utility>

#include <tessera/hlo/views.hpp>
#include <tessera/ir/channel.hpp>
#include <tessera/spmd/detail/finish/combine_all_reduces.hpp>
#include <tessera/spmd/detail/trace/split_origins.hpp>
#include <tessera/spmd/detail/trace/trace.hpp>

namespace tessera::detail {
namespace trace_impl {

class recorder final : public lowering_observer {
 public:
  struct event {
    const node* user = nullptr;
    std::optional<reshard_request> reshard;
    int step = 1;
    int step_count = 1;
  };

  std::map<std::int64_t, event> by_channel;

  explicit recorder(pipeline& passes) : passes_(passes) {}

  void resharded(const reshard_request& request, const node& /*blamed*/, std::size_t first) override {
    const node* const works_for =
        request.user == nullptr && request.array ? &passes_.flat().producer_of(*request.array) : request.user;
    claim(first, works_for, {request.user, request});
  }

  void lowered(node_id id, lowering_start start) override {
    const node& at = passes_.flat().nodes[id];
    claim(start.in_module, &at, {&at});
  }

  void restarted() override { by_channel.clear(); }

 private:
  void claim(std::size_t first, const node* works_for, const event& cause) {
    hlo::module& output = passes_.output;
    const hlo::module& source = passes_.flat().source;
    std::vector<event*> steps;
    for (auto index = static_cast<std::uint32_t>(first); index < output.instruction_count(); ++index) {
      const hlo::instruction_id id{index};
      if (output.origin_of(id).is_copy) continue;
      if (works_for != nullptr && !output.origin_of(id).instruction) {
        output.set_origin(id, {source.origin_for_copy(works_for->source).instruction});
        output.set_place(id, source.place_of(works_for->source));
      }
      const std::optional<std::int64_t> channel = channel_of(output.op_of(id));
      if (channel && !by_channel.contains(*channel)) steps.push_back(&(by_channel[*channel] = cause));
    }
    for (int number = 0; event* const each : steps) {
      each->step = ++number;
      each->step_count = static_cast<int>(steps.size());
    }
  }

  pipeline& passes_;
};

/// The axes that split some dimension under `a`, but not at the same place under `b`.
inline axis_list axes_only_in(const placement& a, const placement& b) {
  axis_list found;
  for (int dim = 0; dim < a.min_rank(); ++dim) {
    if (is_prefix(a.axes(dim), b.axes(dim))) continue;
    const axis_span own = a.axes(dim);
    for (auto next = std::ranges::mismatch(own, b.axes(dim)).in1; next != own.end(); ++next) found.push_back(*next);
  }
  return found;
}

class cause_finder {
 public:
  explicit cause_finder(const pipeline& done)
      : done_(done), flat_(done.flat()), origins_(done), leaf_of_(flat_.values.size()) {
    for (std::uint32_t index = 0; index < flat_.nodes.size(); ++index) {
      for (int leaf = 0; const value_id made : flat_.results(flat_.nodes[node_id{index}])) {
        if (flat_.values[made].producer == node_id{index}) leaf_of_[made] = leaf;
        ++leaf;
      }
    }
  }

  [[nodiscard]] transfer_cause cause_of(const recorder::event& seen) const {
    transfer_cause cause;
    if (seen.user != nullptr) {
      cause.user = source_of(*seen.user);
      cause.user_has_rule = seen.user->kind != node_kind::opaque;
    }
    const axis_list every_axis{{flat_.device_count, 1}};
    if (!seen.reshard) {
      cause.held = annotation(origin_among(flat_.tensors(*seen.user), every_axis));
      return cause;
    }
    const auto& [user, array, type, from, to] = *seen.reshard;
    const shape& whole = flat_.types[type];
    cause.reshard = {array ? traced(*array) : std::nullopt,    whole,     flat_.placements.spell(from, whole.rank()),
                     flat_.placements.spell(to, whole.rank()), seen.step, seen.step_count};
    const placement& before = flat_.placements[from];
    const placement& after = flat_.placements[to];
    if (!std::ranges::equal(before.unreduced_axes(), after.unreduced_axes()) && !before.unreduced_axes().empty()) {
      const node& summing = first_partial(array ? flat_.producer_of(*array) : *user, before.unreduced_axes());
      cause.partial_from = source_of(summing);
      cause.held = annotation(origin_among(flat_.operands(summing), before.unreduced_axes()));
      return cause;
    }
    const axis_list undone = axes_only_in(before, after);
    const axis_span lost = undone.empty() ? every_axis : undone;
    std::optional<value_id> held;
    if (!array) {
      held = origin_among(flat_.tensors(*user), lost);
    } else if (enforces(*seen.reshard)) {
      held = origin_among(flat_.operands(flat_.producer_of(*array)), lost);
    } else {
      held = origins_.of(*array, lost);
      if (!held) held = origin_among(flat_.operands(flat_.producer_of(*array)), lost);
    }
    cause.held = annotation(held);
    if (!array) return cause;
    if (flat_.placements.holder_of(from) && flat_.producer_of(*array).home == from && cause.reshard->array) {
      cause.held = {*cause.reshard->array, cause.reshard->from, whole.rank()};
    }
    if (enforces(*seen.reshard)) {
      cause.wanted = annotation(array);
    } else if (user != nullptr && user->rule && user->kind != node_kind::opaque) {
      look_at_user(cause, held, *seen.reshard, undone);
    }
    return cause;
  }

  [[nodiscard]] std::optional<hlo::instruction_id> source_of(const node& at) const {
    return flat_.source.origin_for_copy(at.source).instruction;
  }

 private:
  struct annotated_tensor {
    int tensor = 0;
    value_id origin{};
  };

  /// Whether the array is brought to where its own annotation says.
  [[nodiscard]] bool enforces(const reshard_request& request) const {
    const value& array = flat_.values[*request.array];
    return array.annotated && array.where == request.to;
  }

  [[nodiscard]] std::optional<value_id> origin_among(std::span<const value_id> values, axis_span along) const {
    for (const value_id each : values) {
      if (const std::optional<value_id> origin = origins_.of(each, along)) return origin;
    }
    return std::nullopt;
  }

  /// Partial results pass through linear ops, so the op that made them may lie further up.
  [[nodiscard]] const node& first_partial(const node& last, axis_span along) const {
    const auto is_partial = [&](value_id id) {
      return share_devices(flat_.placements[done_.versions().present_place(id)].unreduced_axes(), along);
    };
    const node* at = &last;
    while (!at->rule || !flat_.rule_of(*at).reduces() || !origin_among(flat_.operands(*at), along)) {
      const auto operand = std::ranges::find_if(flat_.operands(*at), is_partial);
      if (operand == flat_.operands(*at).end()) break;
      at = &flat_.producer_of(*operand);
    }
    return *at;
  }

  /// Finds why the user does not take the array as it is: it cannot be split so, or another of its arrays has the lost
  /// axes on another factor, has other axes on the same factor, or is annotated to have none there.
  void look_at_user(transfer_cause& cause, std::optional<value_id> held, const reshard_request& request,
                    axis_span lost) const {
    const factor_map& rule = flat_.rule_of(*request.user);
    const std::optional<int> own = tensor_of(*request.user, *request.array);
    if (!own) return;
    const placement& before = flat_.placements[request.from];
    for (int dim = 0; dim < before.min_rank(); ++dim) {
      const auto can_be_split = [&](factor_map::entry each) {
        return each.dim == dim &&
               (rule.kind(each.factor) == factor_kind::parallel || rule.kind(each.factor) == factor_kind::reduced);
      };
      if (!share_devices(before.axes(dim), lost) || std::ranges::any_of(rule.entries(*own), can_be_split)) continue;
      cause.unsplittable_dim = dim;
      return;
    }
    memo_key key(request.user - &flat_.nodes[node_id{}], request.from, request.to);
    for (const auto [dim, factor] : rule.entries(*own)) key.add((factor * max_rank) + dim);
    for (const annotated_tensor each :
         conflicts_.get(key, [&] { return find_conflicts(request, *own, lost); }).in(conflict_pool_)) {
      if (each.tensor == *own || each.origin == held) continue;
      cause.wanted = annotation(each.origin);
      return;
    }
  }

  /// The first of the node's tensors that is the array, inside or outside a region.
  [[nodiscard]] std::optional<int> tensor_of(const node& at, value_id array) const {
    const auto [numbers, is_new] = tensor_numbers_.try_emplace(&at);
    for (int tensor = 0; is_new && tensor < static_cast<int>(at.tensors.count); ++tensor) {
      numbers->second.try_emplace(flat_.outside(flat_.tensors(at)[tensor]), tensor);
    }
    const auto found = numbers->second.find(flat_.outside(array));
    return found == numbers->second.end() ? std::nullopt : std::optional(found->second);
  }

  /// The annotations that want the user's tensor `own` as it is asked for, and not as it is. A wide op has the same
  /// for many tensors. Each is listed for two tensors at most, of which one is then not the one that asks.
  [[nodiscard]] pool_range find_conflicts(const reshard_request& request, int own, axis_span lost) const {
    const factor_map& rule = flat_.rule_of(*request.user);
    const auto tensors = flat_.tensors(*request.user);
    const placement& before = flat_.placements[request.from];
    const placement& after = flat_.placements[request.to];
    const placement had = rule.to_factors(own, before);
    const placement gets = rule.to_factors(own, after);
    const axis_list gained = axes_only_in(after, before);
    const auto annotation_at = [&](value_id other, factor_map::entry where) -> std::optional<value_id> {
      const axis_span axes = origins_.axes(other, where.dim);
      const bool loses_here = share_devices(had.axes(where.factor), lost);
      if (loses_here && !share_devices(axes, lost) && flat_.values[other].annotated &&
          &flat_.producer_of(other) == request.user)
        return other;
      const bool draws = share_devices(axes, gained) && share_devices(gets.axes(where.factor), gained);
      return draws || (!loses_here && share_devices(axes, lost)) ? origins_.of(other, where.dim) : std::nullopt;
    };
    std::vector<annotated_tensor> found;
    std::unordered_map<value_id, small_vector<int, 2>> listed;
    // Results first, since an annotation there leaves the op no choice.
    for (auto tensor = static_cast<int>(tensors.size()); tensor-- > 0;) {
      for (const factor_map::entry where : rule.entries(tensor)) {
        const std::optional<value_id> origin = annotation_at(tensors[tensor], where);
        if (!origin || listed[*origin].size() == 2 || listed[*origin].contains(tensor)) continue;
        listed[*origin].push_back(tensor);
        found.push_back({tensor, *origin});
      }
    }
    return add_to_pool(conflict_pool_, found);
  }

  [[nodiscard]] std::optional<named_array> traced(value_id inner) const {
    const value_id id = flat_.outside(inner);
    const node& producer = flat_.producer_of(id);
    const std::optional<hlo::instruction_id> source = source_of(producer);
    if (!source) return std::nullopt;
    // A loop's results are only those that it changes, so their numbers are not the user's.
    const auto results = flat_.results(producer);
    if (results.size() < 2 || producer.is_loop() || producer.kind == node_kind::region_inputs)
      return named_array{*source};
    return named_array{*source, leaf_of_[id]};
  }

  [[nodiscard]] std::optional<traced_annotation> annotation(std::optional<value_id> annotated) const {
    const std::optional<named_array> array = annotated ? traced(*annotated) : std::nullopt;
    if (!array) return std::nullopt;
    const int rank = flat_.type_of(*annotated).rank();
    return traced_annotation{*array, flat_.placements.spell(flat_.values[*annotated].where, rank), rank};
  }

  const pipeline& done_;
  const graph& flat_;
  split_origins origins_;
  id_vector<value_id, int> leaf_of_;  // Among the results of its producer.
  // What is found by going through all the tensors of a node.
  mutable std::unordered_map<const node*, std::unordered_map<value_id, int>> tensor_numbers_;
  mutable memo<pool_range> conflicts_;
  mutable pool<annotated_tensor> conflict_pool_;
};

}  // namespace trace_impl

result<partition_trace> trace_partition(const hlo::module& source, const spmd_options& options) {
  spmd_options with_xla_collectives = options;
  with_xla_collectives.build_collective = {};
  pipeline passes(source, with_xla_collectives);
  trace_impl::recorder events(passes);
  TESSERA_TRY(passes.run({.observer = &events}));
  const graph& flat = passes.flat();
  partition_trace trace{.program = std::move(passes.output)};
  const trace_impl::cause_finder causes(passes);
  for (const node_id id : flat.live_nodes) {
    const node& at = flat.nodes[id];
    if (flat.results(at).empty() || !causes.source_of(at)) continue;
    const int ways = index_count(flat.placements[flat.values[flat.results(at)[0]].manual].manual_axes());
    if (ways > 1) trace.manual_ways[*causes.source_of(at)] = ways;
  }
  for (const node* const call : passes.assumed_calls()) {
    if (const std::optional<hlo::instruction_id> written = causes.source_of(*call))
      trace.assumed_calls.insert(*written);
  }

  for (const hlo::instruction_id id : hlo::all_instructions(trace.program)) {
    const std::optional<std::int64_t> channel = channel_of(trace.program.op_of(id));
    if (!channel || !events.by_channel.contains(*channel)) continue;
    trace.causes[id].push_back(causes.cause_of(events.by_channel.at(*channel)));
    for (auto [other, end] = passes.combined.equal_range(*channel); other != end; ++other) {
      trace.causes[id].push_back(causes.cause_of(events.by_channel.at(other->second)));
    }
  }
  return trace;
}

}  // namespace tessera::detail
