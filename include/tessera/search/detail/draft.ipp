#include <algorithm>
#include <cmath>

#include <tessera/search/detail/draft.hpp>
#include <tessera/search/solver.hpp>

namespace tessera::search::detail {
namespace draft_impl {

constexpr int most_passes = 3;
constexpr std::int64_t work_per_entry = 40;
constexpr double least_gain = 1e-3;

// Prices of memory, as the part of the draft's time that all of the limit is worth.
constexpr double idle_price = 1e-4;
constexpr double first_price = 0.02;
constexpr double last_price = 1000;
constexpr int bisections = 2;

class drafter {
 public:
  drafter(const site_graph& program, const estimates& costs, memory_model memory, bool minor_first)
      : program_(program), costs_(costs), memory_(memory), minor_first_(minor_first) {}

  [[nodiscard]] draft run(const std::vector<int>& sizes) const {
    draft found{sizes};
    for (const site& each : program_.sites)
      found.factors.push_back(each.fixed ? costs_.roles_in(*each.fixed) : unsplit);
    add_up(found);
    descend(found, idle_price * found.seconds / memory_.peak_of({found.held.arguments + 1, found.held.temporaries}));
    const double unit = found.seconds / memory_.limit;
    if (fits(found)) return found;

    double price = first_price;
    descend(found, price * unit);
    while (!fits(found)) {
      if (price > last_price) return found;
      price *= 4;
      descend(found, price * unit);
    }
    double too_low = price / 4;
    for (int step = 0; step < bisections; ++step) {
      const double middle = std::sqrt(too_low * price);
      draft tried = found;
      descend(tried, middle * unit);
      (fits(tried) ? price : too_low) = middle;
      if (fits(tried) && tried.seconds < found.seconds) found = std::move(tried);
    }
    return found;
  }

 private:
  [[nodiscard]] bool fits(const draft& tried) const { return memory_.peak_of(tried.held) <= memory_.limit; }

  [[nodiscard]] const port& port_at(port_ref which) const { return program_.sites[which.site].ports[which.port]; }

  [[nodiscard]] double seconds_of(const link& along, const axis_roles& from, const axis_roles& to) const {
    const port& made = port_at(along.from);
    return along.runs * costs_.reshard_seconds(made.bytes, roles_at(made, from), roles_at(port_at(along.to), to));
  }

  void add_up(draft& found) const {
    found.seconds = 0;
    found.held = {};
    for (auto factors = found.factors.begin(); const site& each : program_.sites) {
      found.seconds += costs_.seconds_of(each, *factors);
      const held_bytes held = costs_.bytes_of(each, *factors++);
      found.held = {found.held.arguments + held.arguments, found.held.temporaries + held.temporaries};
    }
    for (const link& each : program_.links)
      found.seconds += seconds_of(each, found.factors[each.from.site], found.factors[each.to.site]);
  }

  void descend(draft& found, double price) const {
    const std::size_t count = costs_.axis_count();
    for (std::size_t step = 0, settled = 0; step < most_passes * count && settled < count; ++step) {
      const double before = found.seconds + (price * memory_.peak_of(found.held));
      solve_axis(minor_first_ ? count - 1 - (step % count) : step % count, found, price);
      add_up(found);
      settled = found.seconds + (price * memory_.peak_of(found.held)) < before * (1 - least_gain) ? 1 : settled + 1;
    }
  }

  /// Each site's first strategy is the one that it has.
  void solve_axis(std::size_t axis, draft& found, double price) const {
    choice_problem problem;
    std::vector<small_vector<axis_roles, 6>> strategies(program_.sites.size());
    for (std::size_t index = 0; const site& each : program_.sites) {
      const axis_roles& present = found.factors[index];
      auto& own = strategies[index++];
      own.push_back(present);
      for (int factor = copied; !each.fixed && factor < each.factors.size(); ++factor) {
        axis_roles other = present;
        other[axis] = factor;
        if (other != present && costs_.allows(each, other)) own.push_back(other);
      }
      std::vector<double>& costs = problem.nodes.emplace_back().costs;
      costs.reserve(static_cast<std::size_t>(own.size()));
      for (const axis_roles& factors : own)
        costs.push_back(costs_.seconds_of(each, factors) + (price * memory_.peak_of(costs_.bytes_of(each, factors))));
    }
    std::int64_t entries = 0;
    for (const link& each : program_.links) {
      const auto& firsts = strategies[each.from.site];
      const auto& seconds = strategies[each.to.site];
      if (each.from.site == each.to.site) {
        for (auto own = firsts.begin(); double& cost : problem.nodes[each.to.site].costs) {
          cost += seconds_of(each, *own, *own);
          ++own;
        }
        continue;
      }
      choice_edge& edge = problem.edges.emplace_back(static_cast<int>(each.from.site), static_cast<int>(each.to.site));
      edge.costs.reserve(static_cast<std::size_t>(firsts.size()) * static_cast<std::size_t>(seconds.size()));
      for (const axis_roles& from : firsts) {
        for (const axis_roles& to : seconds) edge.costs.push_back(seconds_of(each, from, to));
      }
      entries += std::ssize(edge.costs);
    }
    const result<solution> best =
        solve(problem, {.work = work_per_entry * entries, .start = std::vector<int>(strategies.size())});
    // The solver refuses only costs that have overflowed, and the draft then stays.
    for (std::size_t index = 0; best && index < strategies.size(); ++index)
      found.factors[index] = strategies[index][best->strategies[index]];
  }

  const site_graph& program_;
  const estimates& costs_;
  memory_model memory_;
  bool minor_first_;
};

}  // namespace draft_impl

std::vector<draft> drafts_on(const std::vector<int>& sizes, const site_graph& program, const cost::machine& cluster,
                             memory_model memory) {
  const estimates costs(sizes, cluster);
  std::vector<draft> found{draft_impl::drafter(program, costs, memory, false).run(sizes)};
  if (sizes.size() > 1) found.push_back(draft_impl::drafter(program, costs, memory, true).run(sizes));
  return found;
}

}  // namespace tessera::search::detail
