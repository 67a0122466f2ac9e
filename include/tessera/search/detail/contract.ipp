#include <algorithm>
#include <map>
#include <numeric>

#include <tessera/search/detail/contract.hpp>

namespace tessera::search::detail {
namespace contract_impl {

inline std::vector<int> numbers_below(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// The items in the order that `picks` lists them.
template <class T>
std::vector<T> picked(const std::vector<T>& items, const std::vector<int>& picks) {
  std::vector<T> found(picks.size());
  std::ranges::transform(picks, found.begin(), [&](int pick) { return items[static_cast<std::size_t>(pick)]; });
  return found;
}

}  // namespace contract_impl

contraction::contraction(const choice_problem& given) {
  for (const choice_node& node : given.nodes)
    groups_.push_back({groups_.size(), contract_impl::numbers_below(widths_.emplace_back(node.costs.size()))});
  for (bool has_joined = true; has_joined;) {
    has_joined = false;
    for (const choice_edge& edge : given.edges) has_joined = join(edge, given.never) || has_joined;
  }
  problem.limit = given.limit;
  add_nodes(given);
  add_edges(given);
}

const contraction::group& contraction::resolved(std::size_t index) {
  small_vector<std::size_t, 8> path;
  for (std::size_t at = index; groups_[groups_[at].parent].parent != groups_[at].parent; at = groups_[at].parent)
    path.push_back(at);
  for (int step = path.size(); step-- > 0;) {
    group& inner = groups_[path[step]];
    const group& outer = groups_[inner.parent];
    inner = {outer.parent, contract_impl::picked(inner.strategy, outer.strategy)};
  }
  return groups_[index];
}

bool contraction::join(const choice_edge& edge, double never) {
  const group& first = resolved(static_cast<std::size_t>(edge.first));
  const group& second = resolved(static_cast<std::size_t>(edge.second));
  if (first.parent == second.parent) return false;
  const std::size_t width = widths_[static_cast<std::size_t>(edge.second)];
  const std::size_t most = std::max(first.strategy.size(), second.strategy.size());
  std::vector<int> rows;
  std::vector<int> columns;
  for (std::size_t row = 0; row < first.strategy.size() && rows.size() <= most; ++row) {
    const double* const costs = edge.costs.data() + (static_cast<std::size_t>(first.strategy[row]) * width);
    for (std::size_t column = 0; column < second.strategy.size(); ++column) {
      if (costs[second.strategy[column]] >= never) continue;
      rows.push_back(static_cast<int>(row));
      columns.push_back(static_cast<int>(column));
    }
  }
  if (rows.empty() || rows.size() > most) return false;
  const std::size_t both = groups_.size();
  const std::size_t count = rows.size();
  const std::pair parents(first.parent, second.parent);
  groups_[parents.first] = {both, std::move(rows)};
  groups_[parents.second] = {both, std::move(columns)};
  groups_.push_back({both, contract_impl::numbers_below(count)});
  return true;
}

void contraction::add_nodes(const choice_problem& given) {
  std::map<std::size_t, std::size_t> by_group;
  for (const choice_node& node : given.nodes) {
    const auto& [parent, strategy] = resolved(node_of_.size());
    const auto [known, is_new] = by_group.emplace(parent, problem.nodes.size());
    if (is_new) problem.nodes.emplace_back().costs.resize(strategy.size());
    choice_node& all = problem.nodes[node_of_.emplace_back(known->second)];
    std::ranges::transform(all.costs, contract_impl::picked(node.costs, strategy), all.costs.begin(), std::plus());
    for (const auto& [first, end, bytes] : node.holdings)
      all.holdings.push_back({first, end, contract_impl::picked(bytes, strategy)});
  }
}

void contraction::add_edges(const choice_problem& given) {
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> by_ends;
  for (const choice_edge& edge : given.edges) {
    const auto first = static_cast<std::size_t>(edge.first);
    const auto second = static_cast<std::size_t>(edge.second);
    const std::vector<int>& rows = groups_[first].strategy;
    const std::vector<int>& columns = groups_[second].strategy;
    const auto cost = [&](std::size_t row, std::size_t column) {
      return edge
          .costs[(static_cast<std::size_t>(rows[row]) * widths_[second]) + static_cast<std::size_t>(columns[column])];
    };
    if (node_of_[first] == node_of_[second]) {
      for (std::size_t own = 0; own < rows.size(); ++own) problem.nodes[node_of_[first]].costs[own] += cost(own, own);
      continue;
    }
    const auto [known, is_new] = by_ends.emplace(std::minmax(node_of_[first], node_of_[second]), problem.edges.size());
    if (is_new) {
      problem.edges.push_back({static_cast<int>(node_of_[first]), static_cast<int>(node_of_[second]),
                               std::vector<double>(rows.size() * columns.size())});
    }
    choice_edge& all = problem.edges[known->second];
    const bool is_turned = static_cast<std::size_t>(all.first) != node_of_[first];
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::size_t column = 0; column < columns.size(); ++column)
        all.costs[is_turned ? (column * rows.size()) + row : (row * columns.size()) + column] += cost(row, column);
    }
  }
}

std::vector<int> contraction::expanded(const std::vector<int>& strategies) const {
  std::vector<int> found(node_of_.size());
  for (std::size_t node = 0; node < found.size(); ++node)
    found[node] = groups_[node].strategy[static_cast<std::size_t>(strategies[node_of_[node]])];
  return found;
}

}  // namespace tessera::search::detail
