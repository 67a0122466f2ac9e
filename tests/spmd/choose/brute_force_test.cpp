// The search over the choice graph beside the best of all choices, on programs small enough to try them all.

#include <random>

#include <tessera/hlo/parse.hpp>
#include <tessera/spmd/detail/choose/choose_program.hpp>
#include <tessera/spmd/detail/choose/first_choices.hpp>
#include <tessera/spmd/detail/choose/improve_choices.hpp>
#include <tessera/spmd/detail/emit/emit.hpp>
#include <tessera/spmd/detail/pipeline.hpp>

#include "backend.hpp"
#include "cost_model.hpp"
#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::brute_force_test {

using namespace tessera::detail;

constexpr std::array mesh_digits{digit{2, 2}, digit{2, 1}};

/// Products, sums and transposes of matrices on a 2 x 2 mesh. The last is the result, and every other has a user.
std::string small_program(std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](std::size_t limit) { return static_cast<int>(random() % limit); };
  const auto any_sharding = [&] {
    placement where(4);
    for (const digit axis : mesh_digits) {
      if (const int dim = below(3); dim < 2) where.split(dim, axis);
    }
    return concat(", sharding=", to_sharding(where, 2));
  };
  const auto any_size = [&] { return std::int64_t{4} << (2 * below(3)); };
  std::vector<shape> types;
  text lines;
  int parameters = 0;
  const auto add = [&](const extents& sizes, const auto&... rest) {
    types.push_back(array_shape(element_type::f32, sizes));
    lines << 'v' << types.size() - 1 << " = " << types.back() << ' ' << concat(rest...) << '\n';
    return static_cast<int>(types.size() - 1);
  };
  const auto parameter = [&](const extents& sizes) {
    return add(sizes, "parameter(", parameters++, ')', any_sharding());
  };
  const auto like = [&](const extents& sizes) {
    const int earlier = below(types.size());
    return types[earlier].sizes == sizes ? earlier : parameter(sizes);
  };
  int last = parameter({any_size(), any_size()});
  for (int left = 3 + below(2); left > 0; --left) {
    const extents sizes = types[last].sizes;
    const text annotation = left == 1 ? any_sharding() : text();
    const int kind = below(4);
    if (kind == 0) {
      last = add({sizes[1], sizes[0]}, "transpose(v", last, "), dimensions={1,0}", annotation);
    } else if (kind == 1) {
      last = add(sizes, "maximum(v", last, ", v", like(sizes), ')', annotation);
    } else {
      const std::int64_t columns = any_size();
      last = add({sizes[0], columns}, "dot(v", last, ", v", like({sizes[1], columns}),
                 "), lhs_contracting_dims={1}, rhs_contracting_dims={0}", annotation);
    }
  }
  return module_of(lines.view());
}

/// Each digit on any factor or on none, and two on one factor in either order.
std::vector<strategy> all_strategies(choice_graph& problem, const node& at) {
  graph& flat = problem.choices.flat;
  const int factors = flat.rule_of(at).factor_count();
  std::vector<strategy> found;
  for (int first = -1; first < factors; ++first) {
    for (int second = -1; second < factors; ++second) {
      for (int swapped = 0; swapped < (first == second && first >= 0 ? 2 : 1); ++swapped) {
        placement assignment(4);
        if (first >= 0) assignment.split(first, mesh_digits[swapped]);
        if (second >= 0) assignment.split(second, mesh_digits[1 - swapped]);
        found.push_back(problem.choices.strategies.describe(at, flat.placements.intern(assignment)));
      }
    }
  }
  return found;
}

double least_change(choice_graph& problem, const std::vector<std::vector<strategy>>& ways, std::uint32_t site) {
  if (site == ways.size()) return problem.is_feasible() ? problem.change().cost : 0;
  double least = 0;
  for (const strategy& way : ways[site]) {
    const std::optional<double> own = problem.own_cost(site_id{site}, way);
    if (!own) continue;
    const choice_graph::mark before = problem.now();
    problem.choose(site_id{site}, way, *own);
    least = std::min(least, least_change(problem, ways, site + 1));
    problem.undo(before);
  }
  return least;
}

double reshard_costs(const choice_graph& problem) {
  double sum = 0;
  for (const net_id id : problem.nets.ids()) sum += problem.nets[id].price.cost;
  return sum;
}

TEST_CASE("the search comes close to the best of all choices, and the program sends what it priced") {
  const spmd_options options{.devices = 4, .reshard = {.price_per_step = 0}};
  const std::uint32_t count = from_environment("TESSERA_RANDOM_PROGRAMS", 60);
  double first_total = 0;
  double found_total = 0;
  double best_total = 0;
  std::uint32_t optimal = 0;
  for (std::uint32_t seed = 0; seed < count; ++seed) {
    const std::string source = small_program(seed);
    CAPTURE(source);
    const hlo::module program = unwrap(hlo::parse(source));
    pipeline passes(program, options);
    unwrap(passes.run({.last = pipeline_stage::propagated}));
    graph flat = passes.flat();
    hlo::module output;
    partitioner emitter(flat, options, output);
    const memory_policy memory;
    choice_graph problem(emitter.choices, memory);
    make_first_choices(problem, emitter.versions);
    const double first = reshard_costs(problem);

    std::vector<std::vector<strategy>> ways;
    for (const site_id id : problem.sites.ids()) ways.push_back(all_strategies(problem, *problem.sites[id].at));
    const double best = first + least_change(problem, ways, 0);
    improve_choices(problem);
    const double found = first + problem.change().cost;
    CHECK(found <= first);
    CHECK(found >= best - 1e-6);
    first_total += first;
    found_total += found;
    best_total += best;
    optimal += found <= best + 1e-6 ? 1 : 0;

    settle(problem);
    unwrap(emit_program(emitter));
    CHECK(static_cast<double>(cost_model(output).total().bytes) == reshard_costs(problem));
    unwrap(compare_runs(program, output, 4));
  }
  if (count > 60)
    MESSAGE("first ", first_total, ", found ", found_total, ", best ", best_total, "; optimal: ", optimal);
  CHECK(best_total < 0.9 * first_total);
  CHECK(found_total <= 1.05 * best_total);
  CHECK(optimal >= count * 4 / 5);
}

}  // namespace tessera::testing::brute_force_test
