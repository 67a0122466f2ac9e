// What instructions cost, and how often they run.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/match/groups.hpp>

namespace tessera::report::detail {

[[nodiscard]] inline std::int64_t capped_sum(std::int64_t a, std::int64_t b) noexcept {
  return checked_add(a, b).value_or(INT64_MAX);
}

[[nodiscard]] inline std::int64_t capped_product(std::int64_t a, std::int64_t b) noexcept {
  return checked_multiply(a, b).value_or(INT64_MAX);
}

/// Of all its arrays.
[[nodiscard]] std::int64_t bytes_in(const shape& whole);

/// The collective that the opcode is or starts, or recv.
[[nodiscard]] std::optional<opcode> transfer_of(opcode code) noexcept;

/// Of a collective.
[[nodiscard]] std::vector<shape> arrays_received(const hlo::module& program, hlo::instruction_id id);

/// By one device, each time the instruction runs.
[[nodiscard]] result<std::int64_t> bytes_received(const hlo::module& program, hlo::instruction_id id,
                                                  device_counts counts);

struct frequency {
  std::int64_t runs = 0;
  std::int64_t counted_runs = 0;  ///< Those in which each conditional takes its costliest branch.
  bool is_guessed = false;
};

/// For each instruction, in one run of the program. The costs say which branches are costliest.
[[nodiscard]] std::vector<frequency> frequencies(const hlo::module& program,
                                                 const std::function<double(hlo::instruction_id)>& cost_of);

struct traffic {
  std::vector<std::int64_t> bytes_each;  ///< For each instruction, as is `how_often`.
  std::vector<frequency> how_often;
  std::int64_t bytes = 0;  ///< In one run of the program.
  // What the figures leave out, among the instructions that run.
  std::vector<hlo::instruction_id> uncounted;
  std::vector<hlo::instruction_id> guessed_loops;
};

[[nodiscard]] result<traffic> traffic_of(const hlo::module& program, device_counts counts);

/// For each instruction. `copies_of` says for how many of it each counts.
[[nodiscard]] std::vector<double> flops_in_one_run(const hlo::module& program,
                                                   const std::function<double(hlo::instruction_id)>& copies_of = {});

}  // namespace tessera::report::detail
