#include <algorithm>
#include <utility>

#include <tessera/search/detail/subtrees.hpp>

namespace tessera::search::detail {

void subtree_descent::grow(std::size_t most) {
  ++mark_;
  members_.clear();
  frontier_.assign(1, {random_() % marks_.size()});
  for (std::size_t values = 0; !frontier_.empty() && members_.size() < most;) {
    std::swap(frontier_[random_() % frontier_.size()], frontier_.back());
    member next = frontier_.back();
    frontier_.pop_back();
    int joins = 0;
    for (const neighbour& each : graph_.of[next.node]) {
      if (marks_[each.node] != mark_) continue;
      next.to_parent = &each;
      ++joins;
    }
    if (marks_[next.node] == mark_ || joins > 1) continue;
    marks_[next.node] = mark_;
    next.first = std::exchange(values, values + graph_.count(next.node));
    for (const neighbour& each : graph_.of[next.node]) {
      if (marks_[each.node] != mark_ && graph_.count(each.node) > 1) frontier_.push_back({each.node, members_.size()});
    }
    members_.push_back(next);
    values_.resize(values);
  }
}

std::int64_t subtree_descent::choose(answer& chosen, const priced_costs& prices) {
  const auto values_of = [&](const member& each) {
    return std::span(values_).subspan(each.first, graph_.count(each.node));
  };
  std::size_t work = 0;
  for (member& each : members_) {
    each.before = chosen[each.node];
    const std::span<double> values = values_of(each);
    for (std::size_t own = 0; own < values.size(); ++own) values[own] = prices[each.node][own];
    for (const neighbour& next : graph_.of[each.node]) {
      for (std::size_t own = 0; marks_[next.node] != mark_ && own < values.size(); ++own)
        values[own] += next.cost(own, chosen[next.node]);
      work += values.size() + 16;
    }
  }
  for (std::size_t index = members_.size(); index-- > 1;) {
    const std::span<double> above = values_of(members_[members_[index].parent]);
    passed_.resize(above.size());
    members_[index].to_parent->pass(values_of(members_[index]), passed_);
    std::ranges::transform(above, passed_, above.begin(), std::plus());
    work += above.size() * graph_.count(members_[index].node);
  }
  for (const member& each : members_) {
    const std::span<double> values = values_of(each);
    for (std::size_t own = 0; each.to_parent != nullptr && own < values.size(); ++own)
      values[own] += each.to_parent->cost(own, chosen[each.to_parent->node]);
    const auto best = std::ranges::min_element(values);
    if (*best < values[each.before]) chosen[each.node] = static_cast<std::size_t>(best - values.begin());
  }
  return static_cast<std::int64_t>(work + members_.size());
}

double subtree_descent::cost_of_members(const answer& chosen) const {
  double cost = 0;
  for (const member& each : members_) {
    cost += graph_.problem.nodes[each.node].costs[chosen[each.node]];
    for (const neighbour& next : graph_.of[each.node]) {
      if (marks_[next.node] != mark_ || &next == each.to_parent)
        cost += next.cost(chosen[each.node], chosen[next.node]);
    }
  }
  return cost;
}

void subtree_descent::improve(answer& chosen, const priced_costs& prices, std::optional<std::int64_t> limit,
                              std::int64_t work) {
  std::optional<usage> held;
  if (limit) held.emplace(graph_.problem, chosen);
  const auto swap_strategies = [&] {
    for (member& each : members_) {
      held->change(graph_.problem.nodes[each.node], chosen[each.node], each.before);
      std::swap(chosen[each.node], each.before);
    }
  };
  while (work > 0 && !chosen.empty()) {
    // Small changes are the likelier to fit.
    grow(std::size_t{limit ? 4U : 64U} << (random_() % 6));
    const double before = limit ? cost_of_members(chosen) : 0;
    work -= choose(chosen, prices);
    if (!limit) continue;
    for (const member& each : members_) held->change(graph_.problem.nodes[each.node], each.before, chosen[each.node]);
    if (held->peak() > *limit || cost_of_members(chosen) > before) swap_strategies();
  }
}

}  // namespace tessera::search::detail
