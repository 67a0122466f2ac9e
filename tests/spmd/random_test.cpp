#include <ranges>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/report/memory.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/spmd/propagate.hpp>

#include "backend.hpp"
#include "cost_model.hpp"
#include "generators/programs/sketch.hpp"
#include "partitioning.hpp"
#include "testing.hpp"

namespace tessera::testing::random_test {
namespace {

spmd_options random_options(std::uint32_t seed) {
  sketcher s(~seed);
  spmd_options options;
  if (s.one_in(2)) {
    windowed_einsum_options& loops = options.windowed_einsum;
    (s.one_in(4) ? loops.min_operand_bytes : loops.min_circulating_bytes) = s.one_of({0, 0, 0, 200});
    loops.unroll = s.one_in(2);
    loops.ignore_users = s.one_in(2);
    loops.one_consumer = s.one_in(4);
  }
  options.annotate_pipelined_loops = s.one_in(2);
  options.reassociate = s.one_in(2);
  if (s.one_in(3)) {
    // The arrays are tiny, so a machine on which splitting them pays is a slow one.
    options.machine = {
        .flops = {{"f32", s.one_of({1e6, 1e9})}},
        .memory_bandwidth = s.one_of({1e6, 1e8}),
        .links = {.node_size = s.one_of({1, 2, 4, 8}), .inside = {1e7, 1e-6}, .between = {1e6, s.one_of({0.0, 1e-4})}}};
    if (options.machine->links.node_size == 8 && s.one_in(2)) options.machine->links.torus = {4, 2};
  }
  if (s.one_in(5)) {
    options.memory = report::within_memory(s.one_of({1, 1000, 4000, 1000000}));
    options.memory->excess_is_error = false;
  }
  return options;
}

/// The per-device program. A failure is shrunk and shown.
std::optional<hlo::module> checked(std::uint32_t seed, const sketch& program, const spmd_options& options,
                                   input_kind inputs = input_kind::whole_numbers) {
  const auto check = [&](const sketch& candidate) {
    return partition_and_check(candidate.to_text(), options, {}, inputs);
  };
  result<hlo::module> outcome = check(program);
  if (outcome) return *std::move(outcome);
  // A line that becomes a parameter can bring in values, such as NaN, that fail for a reason of their own.
  MESSAGE(program.to_text(), outcome.error().message());
  const sketch small = shrink(program, [&](const sketch& candidate) { return !check(candidate); });
  MESSAGE("seed ", seed, ":\n", small.to_text(), render(check(small).error()));
  return std::nullopt;
}

/// The seeds to try: `usual` of them, unless the environment asks for more.
auto seeds(std::uint32_t usual) {
  const std::uint32_t first = from_environment("TESSERA_FIRST_SEED", 0);
  return std::views::iota(first, first + from_environment("TESSERA_RANDOM_PROGRAMS", usual / series_step()));
}

spmd_options strict_options(std::uint32_t seed) {
  spmd_options options = random_options(seed);
  options.reassociate = false;
  return options;
}

}  // namespace

TEST_CASE("random programs compute the same partitioned as on one device") {
  for (const std::uint32_t seed : seeds(300))
    CHECK(checked(seed, random_program(seed), random_options(seed)).has_value());
}

TEST_CASE("random programs keep the signs of zeros, and take any index") {
  for (const std::uint32_t seed : seeds(100))
    CHECK(checked(seed, random_program(seed), strict_options(seed), input_kind::signed_zeros).has_value());
}

TEST_CASE("random programs keep infinities") {
  for (const std::uint32_t seed : seeds(100)) {
    const sketch program = random_program(seed);
    if (program.compares_in_callee()) continue;  // Infinities make NaN.
    CHECK(checked(seed, program, strict_options(seed), input_kind::infinities).has_value());
  }
}

TEST_CASE("random programs compute the same with unreduced annotations") {
  for (const std::uint32_t seed : seeds(150)) {
    sketcher s(seed);
    s.declares_unreduced = true;
    CHECK(checked(seed, random_program(std::move(s)), random_options(seed)).has_value());
  }
}

TEST_CASE("random products compute the same as loops around a ring") {
  std::uint32_t with_loops = 0;
  for (const std::uint32_t seed : seeds(150)) {
    sketcher s(seed);
    for (int products = s.between(1, 3); products > 0; --products) dot(s);
    spmd_options options = random_options(seed);
    options.windowed_einsum.min_circulating_bytes = 0;
    const std::optional<hlo::module> split = checked(seed, std::move(s).finish(), options);
    CHECK(split.has_value());
    if (split && hlo::print(*split).find("windowed_dot") != std::string::npos) ++with_loops;
  }
  CHECK(with_loops >= seeds(150).size() / 5);
}

TEST_CASE("random programs compute the same with their ops restated") {
  std::uint32_t restated = 0;
  for (const std::uint32_t seed : seeds(300)) {
    sketcher s(seed);
    for (int count = s.between(1, 2); count > 0; --count)
      s.one_of({known_indexing, known_indexing, known_indexing, flattened_stretch, joined_stretch, microbatch_loop})(s);
    if (s.one_in(2)) add_random_op(s);
    spmd_options options = random_options(seed);
    bool is_restated = false;
    options.log.dump = [&](const pass_dump& pass) {
      is_restated =
          is_restated || pass.pass == "known-indices" || pass.pass == "loop-slices" || pass.pass == "reorder-dims";
      return result<void>();
    };
    CHECK(checked(seed, std::move(s).finish(), options).has_value());
    restated += is_restated ? 1 : 0;
  }
  CHECK(restated >= seeds(300).size() / 5);
}

// The next two bound a rate, which a smaller sample would not show.
constexpr std::uint32_t sample_size = 300;

TEST_CASE("known indices seldom make a random program dearer") {
  std::int64_t given = 0;
  std::int64_t restated = 0;
  std::uint32_t far_dearer = 0;
  for (const std::uint32_t seed : std::views::iota(0U, sample_size)) {
    sketcher s(seed);
    known_indexing(s);
    const hlo::module program = unwrap(hlo::parse(std::move(s).finish().to_text()));
    const auto bytes_with = [&](bool restates) {
      const spmd_options options{.reshard = {.price_per_step = 0}, .restates_ops = restates};
      return cost_model(unwrap(partition(program, options)).program).total().bytes;
    };
    const std::int64_t before = bytes_with(false);
    const std::int64_t after = bytes_with(true);
    given += before;
    restated += after;
    if (after > (2 * before) + 64) ++far_dearer;
  }
  CHECK(restated < given);
  CHECK(far_dearer <= 1 + (sample_size / 100));
}

TEST_CASE("random programs send less in all when they are chosen for as a whole") {
  std::int64_t alone = 0;
  std::int64_t whole = 0;
  std::uint32_t dearer = 0;
  for (const std::uint32_t seed : std::views::iota(0U, sample_size)) {
    const hlo::module program = unwrap(hlo::parse(random_program(seed).to_text()));
    const auto bytes_with = [&](bool for_whole_program) {
      const spmd_options options{.reshard = {.price_per_step = 0}, .chooses_for_whole_program = for_whole_program};
      return cost_model(unwrap(partition(program, options)).program).total().bytes;
    };
    const std::int64_t each_for_itself = bytes_with(false);
    const std::int64_t together = bytes_with(true);
    alone += each_for_itself;
    whole += together;
    // A lowering that goes its own way may be given other tiles than the choice foresaw.
    if (together > each_for_itself) ++dearer;
  }
  CHECK(whole < alone);
  CHECK(dearer <= 1 + (sample_size / 100));
}

TEST_CASE("random programs compute the same with every instruction annotated") {
  for (const std::uint32_t seed : seeds(60)) {
    const std::string annotated = hlo::print(unwrap(propagate(unwrap(hlo::parse(random_program(seed).to_text())))));
    CAPTURE(annotated);
    unwrap(partition_and_check(annotated, random_options(seed)));
  }
}

}  // namespace tessera::testing::random_test
