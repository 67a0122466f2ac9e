// The solver, against trying every answer.
#include <tessera/search/solver.hpp>

#include "generators/chooser.hpp"
#include "testing.hpp"

namespace tessera::testing::solver_test {
namespace {

using search::choice_problem;

constexpr int strategies = 3;
constexpr int moments = 6;

choice_problem random_problem(chooser& random, int nodes, int extra_edges) {
  const auto numbers = [&]<class T>(std::vector<T>& list, int count) {
    for (int index = 0; index < count; ++index) list.push_back(random.below(20));
  };
  choice_problem problem;
  for (int index = 0; index < nodes; ++index) {
    search::choice_node& node = problem.nodes.emplace_back();
    numbers(node.costs, strategies);
    const int first = random.below(moments);
    node.holdings.push_back({first, first + random.below(moments - first + 1)});
    numbers(node.holdings[0].bytes, strategies);
  }
  for (int index = 1; index < nodes + extra_edges; ++index) {
    const int second = index < nodes ? index : 1 + random.below(nodes - 1);
    numbers(problem.edges.emplace_back(random.below(second), second).costs, strategies * strategies);
  }
  return problem;
}

/// Its cost and its peak.
std::pair<double, std::int64_t> naive_outcome(const choice_problem& problem, const std::vector<int>& answer) {
  double cost = 0;
  std::array<std::int64_t, moments> held{};
  for (auto chosen = answer.begin(); const search::choice_node& node : problem.nodes) {
    cost += node.costs[*chosen];
    const auto& [first, end, bytes] = node.holdings[0];
    for (int moment = first; moment < end; ++moment) held[moment] += bytes[*chosen];
    ++chosen;
  }
  for (const auto& [first, second, costs] : problem.edges) cost += costs[(answer[first] * strategies) + answer[second]];
  return {cost, std::ranges::max(held)};
}

std::optional<double> least_cost(const choice_problem& problem) {
  std::optional<double> least;
  std::vector<int> answer(problem.nodes.size());
  for (std::size_t node = 0; node < answer.size();) {
    const auto [cost, peak] = naive_outcome(problem, answer);
    if (peak <= problem.limit.value_or(peak)) least = std::min(cost, least.value_or(cost));
    for (node = 0; node < answer.size() && ++answer[node] == strategies; ++node) answer[node] = 0;
  }
  return least;
}

TEST_CASE("small problems and trees are solved exactly") {
  chooser random;
  for (int round = 0; round < 40; ++round) {
    const bool is_tree = round % 10 == 0;
    choice_problem problem = is_tree ? random_problem(random, 10, 0) : random_problem(random, 6, 5);
    if (!is_tree) problem.limit = 5 + random.below(30);
    const search::solution found = unwrap(search::solve(problem));
    CHECK((found.fits ? std::optional(found.cost) : std::nullopt) == least_cost(problem));
  }
}

TEST_CASE("joining nodes whose pairs are ruled out loses no answer") {
  chooser random;
  for (int round = 0; round < 60; ++round) {
    choice_problem problem = random_problem(random, 6, 2);
    problem.never = 1e6;
    problem.limit = 30 + random.below(30);
    for (search::choice_edge& edge : problem.edges) {
      // The first strategies always go together.
      for (double& cost : std::span(edge.costs).subspan(1)) cost = random.below(3) == 0 ? cost : problem.never;
    }
    const search::solution found = unwrap(search::solve(problem));
    CHECK(std::pair(found.cost, found.peak) == naive_outcome(problem, found.strategies));
    if (const std::optional<double> least = least_cost(problem); least && least < problem.never)
      CHECK(found.cost == least);
  }
}

TEST_CASE("an answer is as it says, lies above its bound, and is the same in any order of streams") {
  chooser random;
  for (int round = 0; round < 8; ++round) {
    choice_problem problem = random_problem(random, 10, 8);
    problem.limit = 25 + random.below(20);
    search::solver_options options{.work = 50'000, .streams = 3};
    const search::solution found = unwrap(search::solve(problem, options));
    CHECK(std::pair(found.cost, found.peak) == naive_outcome(problem, found.strategies));
    CHECK(found.fits == (found.peak <= problem.limit));
    const std::optional<double> least = least_cost(problem);
    CHECK(found.fits == least.has_value());
    CHECK(found.lower_bound <= least.value_or(1e300) + 1e-6);
    options.for_each = [](std::size_t count, const auto& job) {
      while (count > 0) job(--count);
    };
    CHECK(unwrap(search::solve(problem, options)).strategies == found.strategies);
  }
}

TEST_CASE("a malformed problem is refused") {
  CHECK(fails_with(search::solve({.nodes = {{.costs = {-1}}}}), "node 0"));
  CHECK(fails_with(search::solve({.nodes = {{.costs = {1}}}, .edges = {{0, 1, {1}}}}), "edge 0"));
}

}  // namespace
}  // namespace tessera::testing::solver_test
