#include <algorithm>
#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include <tessera/reshard.hpp>

#include "generators/random_reshards.hpp"
#include "mesh_2x4.hpp"
#include "testing.hpp"

namespace tessera::testing::planner_test {
namespace {

using mesh_2x4::x;
using mesh_2x4::y;

using kind = reshard_step_kind;

/// For each element of a buffer, the piece that it is in.
std::vector<int> piece_of_each(const extents& sizes, std::span<const buffer_digit> digits) {
  std::vector<int> pieces;
  extents index(sizes.size(), 0);
  do {
    std::int64_t piece = 0;
    for (const auto [dim, before, size] : digits) {
      piece = (piece * size) + (index[dim] / (sizes[dim] / before / size) % size);
    }
    pieces.push_back(static_cast<int>(piece));
  } while (advance(index, sizes));
  return pieces;
}

/// The device that is `member` of the group of `device`.
int member_of(axis_span axes, int device, int member) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); member /= axis->size, ++axis) {
    device += ((member % axis->size) - axis->of(device)) * axis->stride;
  }
  return device;
}

/// Does what step.hpp says of a step, element by element.
std::vector<buffer> simulate(const reshard_step& step, const extents& sizes, const std::vector<buffer>& held) {
  const int devices = static_cast<int>(held.size());
  std::vector<buffer> next(devices);
  if (step.kind == kind::collective_permute) {
    for (int device = 0; device < devices; ++device) {
      next[member_of(step.receivers, 0, index_along(step.senders, device))] = held[device];
    }
    return next;
  }
  if (step.kind == kind::send_pieces) {
    reshard_step part = step;
    part.kind = kind::all_to_all;
    next = simulate(part, sizes, held);
    part.kind = kind::collective_permute;
    return simulate(part, sizes, next);
  }
  const int members = index_count(step.axes);
  const std::vector<int> split = piece_of_each(sizes, step.split);
  const std::vector<int> joined = piece_of_each(sizes_after(step, sizes), step.joined);
  std::vector<std::vector<int>> sources(members);
  for (int element = 0; element < static_cast<int>(split.size()); ++element) sources[split[element]].push_back(element);

  for (int device = 0; device < devices; ++device) {
    const int self = index_along(step.axes, device);
    const std::vector<int>& wanted = sources[step.split.empty() ? 0 : self];
    std::vector<const buffer*> group(members);
    for (int member = 0; member < members; ++member) group[member] = &held[member_of(step.axes, device, member)];
    std::vector<int> taken(members);
    for (const int piece : joined) {
      const int element = wanted.at(taken[piece]++);
      std::uint64_t value = 0;
      if (step.kind == kind::reduce_scatter || step.kind == kind::all_reduce) {
        for (const buffer* member : group) value += member->at(element);
      } else {
        value = group[step.kind == kind::slice ? self : piece]->at(element);
      }
      next[device].push_back(value);
    }
  }
  return next;
}

/// The most bytes of its target tile that any device lacks.
std::int64_t lower_bound(const reshard_case& problem, int element_bytes) {
  std::int64_t most = 0;
  for (int device = 0; device < problem.from.device_count(); ++device) {
    const buffer held = positions_held(problem.sizes, problem.from, device);
    std::int64_t lacking = 0;
    for (const std::uint64_t position : positions_held(problem.sizes, problem.to, device)) {
      lacking += std::binary_search(held.begin(), held.end(), position) ? 0 : 1;
    }
    most = std::max(most, lacking * element_bytes);
  }
  return most;
}

/// Whether each dimension only gains minor digits or only loses some.
bool has_only_prefixes(const reshard_case& problem) {
  for (int dim = 0; dim < problem.sizes.size(); ++dim) {
    const axis_span source = problem.from.axes(dim);
    const axis_span target = problem.to.axes(dim);
    if (!is_prefix(source, target) && !is_prefix(target, source)) return false;
  }
  return true;
}

int count_of(const reshard_plan& plan, kind wanted) {
  int count = 0;
  for (const reshard_step step : plan.steps()) count += step.kind == wanted ? 1 : 0;
  return count;
}

text steps_of(const extents& sizes, const placement& from, const placement& to, const reshard_options& options = {}) {
  return concat(unwrap(plan_reshard(sizes, 4, from, to, options)));
}

constexpr placement replicated(8);

constexpr placement on(std::initializer_list<axis_list> dims, int devices = 8) {
  placement where(devices);
  int dim = 0;
  for (const axis_list& axes : dims) where.split(dim++, axes);
  return where;
}

constexpr reshard_plan rows_to_columns = *plan_reshard({8, 8}, 4, on({{y}}), on({{}, {y}}));
static_assert(rows_to_columns.steps().size() == 1 && rows_to_columns.steps()[0].kind == kind::all_to_all);
static_assert(rows_to_columns.bytes_received() == 48 && rows_to_columns.peak_bytes() == 64);

constexpr reshard_plan transposed_mesh = *plan_reshard({8, 8}, 4, on({{x}, {y}}), on({{y}, {x}}));
static_assert(transposed_mesh.collective_count() == 2 && transposed_mesh.bytes_received() == 32);
static_assert(!plan_reshard({8}, 4, replicated, placement(4)));
static_assert(std::ranges::forward_range<reshard_plan::step_range>);

TEST_CASE("every plan leaves each device with its target tile") {
  random_reshards cases(1);
  for (int round = 0; round < 2500; ++round) {
    const reshard_case problem = cases.next();
    const reshard_plan plan = unwrap(plan_reshard(problem.sizes, 4, problem.from, problem.to, problem.options));
    CAPTURE(problem);
    CAPTURE(plan);
    std::vector<buffer> held = tiles_under(problem, problem.from);
    extents sizes = plan.source_tile_sizes();
    std::int64_t peak = 4 * product(sizes);
    std::int64_t received = 0;
    for (const reshard_step step : plan.steps()) {
      held = simulate(step, sizes, held);
      sizes = sizes_after(step, sizes);
      peak = std::max(peak, 4 * product(sizes));
      received += step.bytes_received;
    }
    REQUIRE(sizes == tile_sizes(problem.to, problem.sizes));
    REQUIRE(held == tiles_under(problem, problem.to));
    CHECK(plan.peak_bytes() == peak);
    CHECK(plan.bytes_received() == received);
    CHECK((plan.cost() == 0) == (received == 0));

    const auto [all_to_all, permute, reduce_scatter] = problem.options.collectives;
    if (!all_to_all) CHECK(count_of(plan, kind::all_to_all) == 0);
    if (!permute) CHECK(count_of(plan, kind::collective_permute) == 0);
    if (!reduce_scatter) CHECK(count_of(plan, kind::reduce_scatter) == 0);
    if (!all_to_all || !permute) continue;
    CHECK(peak == 4 * std::max(product(plan.source_tile_sizes()), product(sizes)));
    if (!same_axes(problem.from.unreduced_axes(), problem.to.unreduced_axes())) continue;
    const std::int64_t bound = lower_bound(problem, 4);
    CHECK(received >= bound);
    if (!problem.two_meshes && has_only_prefixes(problem)) CHECK(received == bound);
  }
}

TEST_CASE("simple reshards take the one obvious step") {
  CHECK(steps_of({8, 8}, on({{x}, {y}}), on({{x}, {y}})) == "");
  CHECK(steps_of({8, 8}, on({{x}}), on({{x, y}})) == "slice along (4:1), splitting dim 0 by 4: 0 bytes");
  CHECK(steps_of({8, 8}, on({{x}, {y}}), on({{x}})) == "all-gather along (4:1), joining dim 1 by 4: 96 bytes");
  CHECK(steps_of({8, 8}, on({{x, y}}), on({{y, x}})) == "collective-permute from (8:1) to (4:1)(2:4): 32 bytes");
  CHECK(steps_of({8, 8}, on({{x}}).add_unreduced(y), on({{x}})) == "all-reduce along (4:1): 192 bytes");
  CHECK(steps_of({8, 8}, on({{x}}).add_unreduced(y), on({{x}, {y}})) ==
        "reduce-scatter along (4:1), splitting dim 1 by 4: 96 bytes");
}

TEST_CASE("one all-to-all moves digits between several dimensions, whatever their order") {
  CHECK(steps_of({8, 8, 8, 8}, on({{x}, {y}}), on({{}, {}, {y}, {x}})) ==
        "all-to-all along (4:1)(2:4), splitting dim 2 by 4 and dim 3 by 2, joining dim 1 by 4 and dim 0 by 2: "
        "1792 bytes");
}

TEST_CASE("an all-to-all that makes room for another spares the permute") {
  CHECK(unwrap(plan_reshard({8, 8, 8}, 4, on({{x}, {y}}), on({{}, {x}, {y}}))).bytes_received() == 256);
  CHECK(steps_of({8, 8, 8}, on({{x}, {y}}), on({{}, {x}, {y}}), {.max_collectives = 2}) ==
        "all-to-all along (4:1), splitting dim 2 by 4, joining dim 1 by 4: 192 bytes\n"
        "all-to-all along (2:4), splitting dim 1 by 2, joining dim 0 by 2: 128 bytes");
}

TEST_CASE("a slice comes first even where its digit is minor") {
  CHECK(steps_of({8, 8}, on({{x}}), on({{}, {x, y}})) ==
        "slice along (4:1), splitting dim 1 by 4 within each of 2: 0 bytes\n"
        "all-to-all along (2:4), splitting dim 1 by 2, joining dim 0 by 2: 16 bytes");
}

TEST_CASE("idle devices share the work when that is worth a step") {
  const placement partial = placement(8).add_unreduced(y);
  CHECK(steps_of({8}, partial, replicated) == "all-reduce along (4:1): 48 bytes");
  CHECK(unwrap(plan_reshard({8000}, 4, partial, replicated)).bytes_received() == 40000);
  CHECK(steps_of({8000}, partial, replicated, {.axis_prices = {{.axis = x, .price_per_byte = 10}}}) ==
        "all-reduce along (4:1): 48000 bytes");

  // An all-to-all and a permute of whole tiles would receive one and a half of them.
  const digit a{2, 16};
  const digit b{4, 4};
  const reshard_plan plan = unwrap(plan_reshard({512, 512}, 1, on({{a}, {b}}, 32), on({{b}, {a}}, 32)));
  CHECK(plan.bytes_received() == 512 * 512 / 8);
}

TEST_CASE("a step pays for the dearest axis that it crosses") {
  const reshard_options options{.price_per_step = 1, .axis_prices = {{.axis = x, .price_per_byte = 10}}};
  const auto cost = [&](const placement& from, const placement& to) {
    return unwrap(plan_reshard({8}, 1, from, to, options)).cost();
  };
  CHECK(cost(on({{y}}), replicated) == 1 + 6);
  CHECK(cost(on({{x, y}}), replicated) == (1 + 10) + (1 + 6));  // In two steps, so that little crosses x.
  reshard_options at_once = options;
  at_once.max_collectives = 1;
  CHECK(unwrap(plan_reshard({8}, 1, on({{x, y}}), replicated, at_once)).cost() == 1 + 70);
  CHECK(cost(on({{{2, 1}}}), on({{{2, 2}}})) == 1 + 4);
  CHECK(cost(on({{{2, 1}}}), on({{x}})) == 1 + 40);
}

TEST_CASE("tile counts that are not nested stay within the tile") {
  const digit two{2, 15};
  const digit three{3, 5};
  const digit five{5, 1};
  const reshard_case problem{{6, 15, 10}, on({{two}, {three}, {five}}, 30), on({{three}, {five}, {two}}, 30)};
  const reshard_plan plan = unwrap(plan_reshard(problem.sizes, 1, problem.from, problem.to));
  CHECK(plan.peak_bytes() == 30);
  CHECK(plan.steps().size() <= 4);
}

TEST_CASE("a plan for a billion devices is as short as one for eight") {
  const digit rows{1 << 10, 1 << 20};
  const digit columns{1 << 20, 1};
  const reshard_plan plan =
      unwrap(plan_reshard({1 << 20, 1 << 20}, 4, on({{rows}, {columns}}, 1 << 30), on({{columns}, {rows}}, 1 << 30)));
  CHECK(plan.steps().size() == 2);
  CHECK(plan.peak_bytes() == 4 << 10);
}

TEST_CASE("padding travels when both sides have the same, and an empty array does not travel") {
  CHECK(steps_of({7, 8}, on({{x}, {y}}), on({{x}})) == "all-gather along (4:1), joining dim 1 by 4: 96 bytes");
  const reshard_plan empty = unwrap(plan_reshard({0, 8}, 4, on({{x}, {y}}), replicated));
  CHECK(empty.steps().empty());
  CHECK(empty.target_tile_sizes() == extents{0, 8});
}

TEST_CASE("a request that makes no sense says why") {
  CHECK(fails_with(plan_reshard({8}, 4, replicated, placement(4)), "names 8 devices but the target 4"));
  CHECK(fails_with(plan_reshard({8}, 4, replicated, on({{}, {x}})), "target sharding splits dimension 1"));
  CHECK(fails_with(plan_reshard({8}, 4, placement(8).add_manual(x), replicated), "manual axes differ"));
  CHECK(fails_with(plan_reshard({-8}, 4, replicated, replicated), "the size -8"));
  CHECK(fails_with(plan_reshard({8}, 0, replicated, replicated), "0 bytes"));
  CHECK(fails_with(plan_reshard({8}, 4, replicated, replicated, {.price_per_byte = -1}), "negative"));
  CHECK(fails_with(plan_reshard({8}, 4, replicated, replicated, {.axis_prices = {{.axis = {3, 1}}}}), "(3:1)"));
}

TEST_CASE("a request beyond the planner is unsupported") {
  constexpr error_kind beyond = error_kind::unsupported;

  CHECK(fails_with(plan_reshard({8}, 4, replicated, placement(8).add_unreduced(x)), "unreduced along (2:4)", beyond));
  CHECK(fails_with(plan_reshard({1 << 30, 1 << 30, 1 << 30}, 4, on({{x}}), replicated), "2^55 bytes", beyond));
}

}  // namespace
}  // namespace tessera::testing::planner_test
