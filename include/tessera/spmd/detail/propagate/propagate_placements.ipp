#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <unordered_set>

#include <tessera/spmd/detail/propagate/propagate_placements.hpp>

namespace tessera::detail {
namespace propagate_placements_impl {

enum class stage : std::uint8_t { pass_through, parallel, last };
constexpr std::size_t stage_count = 3;

// A visit takes time by the node's tensors. So that a wide node is not visited anew for each of them that changes, it
// lets other nodes go first: one for every so many tensors.
constexpr std::uint32_t tensors_per_pause = 32;

class propagator {
 public:
  explicit propagator(graph& flat)
      : graph_(flat), queued_(flat.nodes.size()), due_(flat.nodes.size()), neighbour_starts_(flat.values.size() + 2) {
    index_neighbours();
  }

  void run() {
    for (const node_id id : graph_.live_nodes) {
      const auto is_split = [&](value_id tensor) {
        return graph_.values[tensor].where != graph_.values[tensor].manual;
      };
      if (std::ranges::any_of(graph_.tensors(graph_.nodes[id]), is_split)) enqueue(id);
    }
    settle();
    std::ranges::sort(graph_.deferred, {}, [](const auto& later) { return std::pair(later.priority, later.target); });
    for (auto next = graph_.deferred.begin(); next != graph_.deferred.end(); ++next) {
      release(*next);
      if (next + 1 == graph_.deferred.end() || next[1].priority != next->priority) settle();
    }
  }

 private:
  struct fifo {
    std::vector<node_id> nodes;
    std::size_t next = 0;
  };

  void release(const deferred_annotation& later) {
    value& target = graph_.values[later.target];
    placement where = graph_.placements[later.where];
    const order_id order = graph_.placements.order_of(where.is_replicated() ? target.where : later.where);
    if (const auto learned = graph_.placements.in_order(target.where, order))
      absorb(where, graph_.placements[*learned]);
    target.where = graph_.placements.intern(where, order);
    target.open = later.open;
    enqueue_neighbours(later.target);
  }

  void settle() {
    for (std::size_t level = 0; level < stage_count || !paused_.empty();) {
      if (!paused_.empty() && (level == stage_count || paused_.begin()->first <= visits_)) {
        const auto [id, its_level] = paused_.extract(paused_.begin()).mapped();
        due_[id] = 0;
        queues_[its_level].nodes.push_back(id);
        level = 0;
      }
      fifo& queue = queues_[level];
      if (queue.next == queue.nodes.size()) {
        queue.nodes.clear();
        queue.next = 0;
        ++level;
        continue;
      }
      const node_id id = queue.nodes[queue.next++];
      if (due_[id] > visits_) {
        paused_.emplace(due_[id], std::pair(id, level));
        continue;
      }
      visit(graph_.nodes[id], static_cast<stage>(level));
      due_[id] = ++visits_ + (graph_.nodes[id].tensors.count / tensors_per_pause);
      queued_[id][level] = false;  // Only now, since a visit has nothing more to learn from its own changes.
      level = 0;
    }
  }

  void index_neighbours() {
    const auto each_use = [&](auto&& action) {
      for (const node_id id : graph_.live_nodes) {
        for (const value_id tensor : graph_.tensors(graph_.nodes[id])) action(hlo::index_of(tensor), id);
      }
    };
    each_use([&](std::size_t operand, node_id) { ++neighbour_starts_[operand + 2]; });
    std::partial_sum(neighbour_starts_.begin(), neighbour_starts_.end(), neighbour_starts_.begin());
    neighbours_.resize(neighbour_starts_.back());
    each_use([&](std::size_t operand, node_id user) { neighbours_[neighbour_starts_[operand + 1]++] = user; });
  }

  void enqueue(node_id id) {
    const node& at = graph_.nodes[id];
    if (!at.rule) return;
    const auto push = [&](stage when) {
      const auto level = static_cast<std::size_t>(when);
      if (!std::exchange(queued_[id][level], true)) queues_[level].nodes.push_back(id);
    };
    push(is_elementwise(at.code) || renames_dimensions(at.code) ? stage::pass_through : stage::parallel);
    if (at.is_broadcast() || graph_.rule_of(at).reduces()) push(stage::last);
  }

  void update(value_id id, placement_id where) {
    if (std::exchange(graph_.values[id].where, where) != where) enqueue_neighbours(id);
  }

  void enqueue_neighbours(value_id id) {
    const std::size_t index = hlo::index_of(id);
    for (std::uint32_t use = neighbour_starts_[index]; use < neighbour_starts_[index + 1]; ++use)
      enqueue(neighbours_[use]);
  }

  /// The dimensions of a tensor that this visit may split further.
  [[nodiscard]] dim_set open_dims(const node& at, std::size_t tensor, stage when) const noexcept {
    const value& candidate = graph_.values[graph_.tensors(at)[tensor]];
    const bool held_back = at.is_broadcast() && tensor >= at.operand_count && when != stage::last;
    const flow_direction towards = tensor < at.operand_count ? flow_direction::backward : flow_direction::forward;
    const bool barred = at.flow != flow_direction::both && at.flow != towards;
    return candidate.floats() || held_back || barred ? dim_set() : candidate.open;
  }

  /// The usual case: the tensors of an elementwise op have one placement, or none yet.
  bool copy_only_placement(const node& at) {
    placement_id only = placement_id::replicated;
    for (const value_id tensor : graph_.tensors(at)) {
      const value& candidate = graph_.values[tensor];
      if (candidate.barred != placement_id::replicated) return false;
      if (candidate.where == placement_id::replicated) {
        if (!candidate.open.empty() && candidate.open != dim_set::all()) return false;
      } else if (only == placement_id::replicated) {
        only = candidate.where;
      } else if (only != candidate.where) {
        return false;
      }
    }
    const placement& found = graph_.placements[only];
    if (found.is_replicated() || !found.unreduced_axes().empty() || !found.manual_axes().empty()) return false;
    for (const value_id tensor : graph_.tensors(at)) {
      if (!graph_.values[tensor].floats() && !graph_.values[tensor].open.empty()) update(tensor, only);
    }
    return true;
  }

  void visit(const node& at, stage when) {
    const bool goes_both_ways = at.flow == flow_direction::both && !at.is_broadcast();
    if (graph_.rule_of(at).is_pointwise() && goes_both_ways && copy_only_placement(at)) return;
    const auto tensors = graph_.tensors(at);
    memo_key key(*at.rule, when);
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      key.add(graph_.values[tensors[tensor]].where);
      key.add(graph_.values[tensors[tensor]].barred);
      key.add(open_dims(at, tensor, when).bits());
    }
    const pool_range outcome = outcomes_.get(key, [&] { return add_to_pool(outcome_pool_, refined(at, when)); });
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      // A value that is two of the operands keeps the first refinement.
      const placement_id finer = outcome.in(outcome_pool_)[tensor];
      const placement_id now = graph_.values[tensors[tensor]].where;
      if (now != finer && refines(finer, now)) update(tensors[tensor], finer);
    }
  }

  [[nodiscard]] bool refines(placement_id finer, placement_id coarser) const noexcept {
    const placement& known = graph_.placements[coarser];
    for (int dim = 0; dim < known.min_rank(); ++dim) {
      if (!is_prefix(known.axes(dim), graph_.placements[finer].axes(dim))) return false;
    }
    return known.is_replicated() || graph_.placements.order_of(finer) == graph_.placements.order_of(coarser);
  }

  /// A tensor has nothing to add to an earlier one that puts the same digits on the same factors.
  dim_list without_repeats(const dim_list& givers, std::span<const placement_id> places) {
    dim_list distinct;
    std::unordered_set<placement_id> seen;
    for (const int giver : givers) {
      const auto tensor = static_cast<std::size_t>(giver);
      const placement_id view = graph_.placements.intern(views_[tensor], graph_.placements.order_of(places[tensor]));
      if (seen.insert(view).second) distinct.push_back(giver);
    }
    return distinct;
  }

  /// The new placement of each of the node's tensors.
  small_vector<placement_id, 4> refined(const node& at, stage when) {
    const factor_map& rule = graph_.rule_of(at);
    const auto tensors = graph_.tensors(at);
    const int count = static_cast<int>(tensors.size());
    small_vector<placement_id, 4> outcome;
    dim_list givers;
    views_.clear();
    for (int tensor = 0; tensor < count; ++tensor) {
      outcome.push_back(graph_.values[tensors[tensor]].where);
      views_.push_back(rule.to_factors(tensor, graph_.placements[outcome.back()]));
      if (views_.back().min_rank() > 0) givers.push_back(tensor);
    }
    const auto precedence = [&](int tensor) {
      return std::tuple(tensor < static_cast<int>(at.operand_count), -graph_.type_of(tensors[tensor]).element_count(),
                        tensor);
    };
    std::ranges::sort(givers, {}, precedence);
    if (at.tensors.count >= tensors_per_pause) givers = without_repeats(givers, outcome);

    const small_vector<placement_id, 4> before = outcome;
    for (int tensor = 0; tensor < count; ++tensor) {
      const dim_set open = open_dims(at, static_cast<std::size_t>(tensor), when);
      if (open.empty()) continue;
      // A tensor that nothing has split yet takes the order of devices of the first that does.
      std::optional<order_id> order;
      if (before[tensor] != placement_id::replicated) order = graph_.placements.order_of(before[tensor]);
      placement assignment = views_[static_cast<std::size_t>(tensor)];
      bool learned = false;
      for (const int giver : givers) {
        const order_id own_order = graph_.placements.order_of(before[giver]);
        const std::optional<placement_id> given = graph_.placements.in_order(before[giver], order.value_or(own_order));
        if (!given) continue;
        const placement view = given == before[giver] ? views_[static_cast<std::size_t>(giver)]
                                                      : rule.to_factors(giver, graph_.placements[*given]);
        for (const auto [dim, factor] : rule.entries(tensor)) {
          if (!open.contains(dim) || (rule.kind(factor) == factor_kind::reduced && when != stage::last)) continue;
          learned = refine(assignment, factor, view.axes(factor)) || learned;
        }
        if (learned && !order) order = own_order;
        if (index_count(assignment.used_axes()) == graph_.device_count) break;
      }
      if (!learned) continue;
      placement where = graph_.placements[before[tensor]];
      absorb(where, without_barred(rule.to_tensor(tensor, assignment), *order, graph_.values[tensors[tensor]].barred));
      outcome[tensor] = graph_.placements.intern(where, *order);
    }
    return outcome;
  }

  /// Each dimension's digits up to the first that is barred.
  placement without_barred(const placement& offered, order_id order, placement_id barred) {
    if (barred == placement_id::replicated) return offered;
    const std::optional<placement_id> same = graph_.placements.in_order(barred, order);
    if (!same) return placement(graph_.device_count);
    placement allowed = graph_.placements[*same];
    absorb(allowed, offered);
    return allowed;
  }

  graph& graph_;
  std::array<fifo, stage_count> queues_;
  id_vector<node_id, std::array<bool, stage_count>> queued_;
  std::uint64_t visits_ = 0;
  id_vector<node_id, std::uint64_t> due_;  // The count of visits from which a node may have its next.
  std::multimap<std::uint64_t, std::pair<node_id, std::size_t>> paused_;  // By that count, with their stages.
  std::vector<std::uint32_t> neighbour_starts_;
  std::vector<node_id> neighbours_;
  memo<pool_range> outcomes_;
  pool<placement_id> outcome_pool_;
  std::vector<placement> views_;
};

}  // namespace propagate_placements_impl

void propagate_placements(graph& flat) { propagate_placements_impl::propagator(flat).run(); }

void propagate_further(graph& flat) {
  const std::vector<value_id> parameters = flat.parameter_leaves();
  std::vector<dim_set> open(parameters.size());
  const auto swap_open_dims = [&] {
    for (std::size_t leaf = 0; leaf < parameters.size(); ++leaf)
      std::swap(flat.values[parameters[leaf]].open, open[leaf]);
  };
  std::vector<deferred_annotation> released = std::exchange(flat.deferred, {});
  swap_open_dims();
  propagate_placements(flat);
  swap_open_dims();
  flat.deferred = std::move(released);
}

}  // namespace tessera::detail
