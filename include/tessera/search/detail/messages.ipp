#include <algorithm>

#include <tessera/search/detail/messages.hpp>

namespace tessera::search::detail {

messages::messages(const adjacency& graph) : graph_(graph), starts_{0} {
  for (const choice_edge& edge : graph.problem.edges) {
    for (const int node : {edge.first, edge.second})
      starts_.push_back(starts_.back() + graph.count(static_cast<std::size_t>(node)));
  }
  values_.resize(starts_.back());
}

double messages::send(std::size_t node, std::span<const double> costs, bool forwards) {
  const auto normalize = [](std::span<double> values) {
    const double least = std::ranges::min(values);
    for (double& each : values) each -= least;
    return least;
  };
  const std::size_t count = graph_.count(node);
  belief_.resize(count);
  share_.resize(count);
  for (std::size_t own = 0; own < count; ++own) belief_[own] = costs[own];
  int later = 0;
  for (const neighbour& next : graph_.of[node]) {
    const std::span<const double> heard = received(next.side);
    for (std::size_t own = 0; own < count; ++own) belief_[own] += heard[own];
    later += next.node > node ? 1 : 0;
  }
  double bound = normalize(belief_);
  const double weight = 1.0 / std::max({later, graph_.of[node].size() - later, 1});
  for (const neighbour& next : graph_.of[node]) {
    if ((next.node > node) != forwards) continue;
    const std::span<const double> heard = received(next.side);
    for (std::size_t own = 0; own < count; ++own) share_[own] = (weight * belief_[own]) - heard[own];
    next.pass(share_, received(next.side ^ 1U));
    bound += normalize(received(next.side ^ 1U));
  }
  return bound;
}

double messages::sweep(const priced_costs& prices) {
  for (std::size_t node = 0; node < prices.size(); ++node) send(node, prices[node], true);
  double bound = 0;
  for (std::size_t node = prices.size(); node-- > 0;) bound += send(node, prices[node], false);
  return bound;
}

answer messages::decide(const priced_costs& prices) {
  answer chosen(prices.size());
  for (std::size_t node = 0; node < prices.size(); ++node) {
    belief_.resize(graph_.count(node));
    for (std::size_t own = 0; own < belief_.size(); ++own) {
      belief_[own] = prices[node][own];
      for (const neighbour& next : graph_.of[node])
        belief_[own] += next.node < node ? next.cost(own, chosen[next.node]) : received(next.side)[own];
    }
    chosen[node] = static_cast<std::size_t>(std::ranges::min_element(belief_) - belief_.begin());
  }
  return chosen;
}

}  // namespace tessera::search::detail
