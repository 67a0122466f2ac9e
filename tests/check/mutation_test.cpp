// The check on many programs in which a fault is planted.
//
// Whether a fault matters is decided without the check, by the same module in f64.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>

#include <tessera/check/detail/whole_run.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/ir/channel.hpp>
#include <tessera/ir/constant.hpp>
#include <tessera/runtime/detail/element_values.hpp>
#include <tessera/spmd/reference.hpp>

#include "generators/programs/sketch.hpp"
#include "programs.hpp"
#include "real_arguments.hpp"

namespace tessera::testing::mutation_test {
namespace {

constexpr std::array float_types{element_type::f32, element_type::bf16, element_type::f8e4m3fn};

using numbers = std::vector<std::vector<double>>;

/// Each result's elements. Nothing if copies of a tile disagree.
result<std::optional<numbers>> results_of(const hlo::module& whole, const hlo::module& per_device, std::uint32_t seed,
                                          element_type rounded_to, std::uint32_t jitter = 0) {
  const ports ends = sharded_ports(whole, per_device);
  const std::vector<array> arguments = real_arguments(ends, {.seed = seed, .rounded_to = rounded_to, .jitter = jitter});
  TESSERA_TRY_ASSIGN(auto devices, detail::whole_run::prepare(per_device, ends,
                                                              {.arguments = arguments_from(arguments), .threads = 1}));
  TESSERA_TRY(devices.run());
  numbers all(ends.results.size());
  for (std::size_t leaf = 0; leaf < all.size(); ++leaf) {
    TESSERA_TRY_ASSIGN(const joined_tiles joined, devices.fetch(static_cast<int>(leaf), 0));
    if (joined.conflict) return std::nullopt;
    const element_type part = real_part_type(joined.whole.shape().type);
    const std::span<const std::byte> bytes = joined.whole.bytes();
    for (std::size_t offset = 0; offset < bytes.size(); offset += static_cast<std::size_t>(byte_width(part))) {
      all[leaf].push_back(is_floating(part) ? detail::load_float(part, &bytes[offset])
                                            : static_cast<double>(detail::load_integer(part, &bytes[offset])));
    }
  }
  return std::optional(std::move(all));
}

double largest_error(const std::vector<double>& values, const std::vector<double>& truth) {
  double largest = 0;
  for (std::size_t index = 0; index < truth.size(); ++index) {
    if (values[index] == truth[index] || (std::isnan(values[index]) && std::isnan(truth[index]))) continue;
    const double error = std::abs(values[index] - truth[index]);
    largest = std::max(largest, std::isnan(error) ? std::numeric_limits<double>::infinity() : error);
  }
  return largest;
}

/// The precise results, and for each how far rounding could take any of its elements: several times the worst that
/// it does to two right programs, and at least a few last bits of the largest element. Those two may miss a near tie,
/// so it also covers what the roundings of the arguments do to the precise results.
struct oracle {
  numbers truth;
  std::vector<double> reach;

  [[nodiscard]] bool is_violated_by(const std::optional<numbers>& results) const {
    for (std::size_t leaf = 0; results && leaf < truth.size(); ++leaf) {
      if (largest_error((*results)[leaf], truth[leaf]) > reach[leaf]) return true;
    }
    return !results;
  }
};

result<oracle> oracle_for(const std::string& source, element_type type, const hlo::module& whole,
                          const hlo::module& split, std::uint32_t seed) {
  TESSERA_TRY_ASSIGN(const hlo::module precise, module_in(element_type::f64, source));
  TESSERA_TRY_ASSIGN(const hlo::module precise_plain, reference_program(precise));
  TESSERA_TRY_ASSIGN(const auto truth, results_of(precise, precise_plain, seed, type));
  oracle made{truth.value()};
  const numbers plain = unwrap(results_of(whole, unwrap(reference_program(whole)), seed, type)).value();
  const numbers right = unwrap(results_of(whole, split, seed, type)).value();
  std::vector<numbers> jittered;
  for (std::uint32_t jitter = 1; jitter <= 8; ++jitter) {
    jittered.push_back(unwrap(results_of(precise, precise_plain, seed, type, jitter)).value());
  }
  for (std::size_t leaf = 0; leaf < plain.size(); ++leaf) {
    const std::vector<double>& exact = made.truth[leaf];
    if (exact.size() != plain[leaf].size()) return unsupported("the module means something else in f64");
    double size = 0;
    for (const double value : exact) size = std::max(size, std::isfinite(value) ? std::abs(value) : 0);
    const double seen = std::max(largest_error(plain[leaf], exact), largest_error(right[leaf], exact));
    const double last_bit = detail::epsilon_of(type) * size;
    // The few errors of a small result say little of the largest that it could have.
    const double times = type == element_type::f32 ? 256 : (exact.size() < 64 ? 16 : 4);
    double reach = times * std::max(seen, last_bit / 2);
    for (const numbers& other : jittered) reach = std::max(reach, 4 * largest_error(other[leaf], exact));
    made.reach.push_back(reach);
  }
  return made;
}

struct fault {
  std::string_view kind;
  hlo::module program;
};

/// `write` appends instructions, and returns the one that takes the place of `replaced`.
hlo::module with_replacement(hlo::module program, hlo::computation_id parent, hlo::instruction_id replaced,
                             const std::function<hlo::instruction_id(hlo::module&)>& write) {
  program.set_root(parent, program.root(parent));
  std::vector<std::vector<hlo::instruction_id>> orders;
  for (std::uint32_t index = 0; index < program.computation_count(); ++index) {
    const auto order = program.instructions(hlo::computation_id{index});
    orders.emplace_back(order.begin(), order.end());
  }
  std::vector<hlo::instruction_id>& order = orders[hlo::index_of(parent)];
  const hlo::instruction_id other = write(program);
  program.set_sharding(other, program.sharding_id_of(replaced));
  if (program.root(parent) == replaced) program.set_root(parent, other);
  for (const hlo::instruction_id user : order) {
    std::vector operands(program.operands(user).begin(), program.operands(user).end());
    std::ranges::replace(operands, replaced, other);
    program.set_operands(user, operands);
  }
  const auto added = program.instructions(parent).subspan(order.size());
  order.insert(std::ranges::find(order, replaced), added.begin(), added.end());
  std::erase(order, replaced);
  program.rearrange(std::move(orders));
  return program;
}

/// Two devices of different groups change places, or two of the only group.
std::optional<op> with_wrong_groups(const op& collective) {
  std::optional<op> changed;
  detail::visit_collective(collective, [&](auto attributes) {
    if constexpr (requires { attributes.replica_groups; }) {
      const replica_groups& given = attributes.replica_groups;
      if (given.empty()) return;
      std::vector<std::vector<int>> lists(static_cast<std::size_t>(given.group_count()));
      for (int group = 0; std::vector<int> & list : lists) {
        for (int index = 0; index < given.group_size(group); ++index) list.push_back(given.member(group, index));
        ++group;
      }
      std::swap(lists.front().front(), lists.back().back());
      attributes.replica_groups = unwrap(replica_groups::from_lists(lists));
    } else {
      std::vector<device_pair> pairs;
      pairs.reserve(static_cast<std::size_t>(attributes.source_target_pairs.size()));
      for (int index = 0; index < attributes.source_target_pairs.size(); ++index) {
        pairs.push_back(attributes.source_target_pairs[index]);
      }
      if (pairs.empty()) return;
      std::swap(pairs.front().target, pairs.back().target);
      attributes.source_target_pairs = unwrap(device_pairs::from_list(pairs));
    }
    changed = op(collective.code(), std::move(attributes));
  });
  return changed;
}

void add_faults(const hlo::module& split, hlo::computation_id parent, hlo::instruction_id id, std::vector<fault>& all) {
  const std::vector operands(split.operands(id).begin(), split.operands(id).end());
  const opcode code = split.opcode_of(id);
  const auto plant = [&](std::string_view kind, const std::function<hlo::instruction_id(hlo::module&)>& write) {
    all.push_back({kind, with_replacement(split, parent, id, write)});
  };
  const auto bypass = [&](std::string_view kind, hlo::instruction_id operand) {
    if (!compatible(split.shape_of(operand), split.shape_of(id))) return;
    plant(kind,
          [&](hlo::module& m) { return m.append(parent, {m.intern(opcode::copy), m.shape_id_of(id), {&operand, 1}}); });
  };
  if (is_collective(code)) bypass("a lost collective", operands[0]);
  if (const std::optional<op> other = with_wrong_groups(split.op_of(id))) {
    plant("wrong groups", [&](hlo::module& m) {
      hlo::instruction_spec spec = split.spec_of(id);
      spec.op = m.intern(*other);
      return m.append(parent, spec);
    });
  }
  if (code == opcode::select && split.shape_of(id).rank() > 0) bypass("a missing mask", operands[1]);
  if (code != opcode::dynamic_slice && code != opcode::dynamic_update_slice) return;
  for (std::size_t start = code == opcode::dynamic_slice ? 1 : 2; start < operands.size(); ++start) {
    if (split.opcode_of(operands[start]) == opcode::constant) continue;
    plant("a shifted offset", [&](hlo::module& m) {
      const hlo::shape_id scalar = m.shape_id_of(operands[start]);
      const std::array terms{operands[start], m.append(parent, {m.intern(scalar_constant(m[scalar].type, 1)), scalar})};
      std::vector shifted = operands;
      shifted[start] = m.append(parent, {m.intern(opcode::add), scalar, terms});
      hlo::instruction_spec spec = split.spec_of(id);
      spec.operands = shifted;
      return m.append(parent, spec);
    });
  }
}

/// Only in the entry, since a fault in a loop may keep that from ending.
std::vector<fault> faults_in(const hlo::module& split) {
  std::vector<fault> all;
  for (const hlo::instruction_id id : split.instructions(split.entry())) add_faults(split, split.entry(), id, all);
  return all;
}

result<check_report> checked(const hlo::module& whole, const hlo::module& per_device, std::uint32_t seed,
                             element_type type) {
  const std::vector<array> arguments =
      real_arguments(sharded_ports(whole, per_device), {.seed = seed, .rounded_to = type});
  return check_program(whole, per_device, {.arguments = arguments_from(arguments), .threads = 1});
}

/// For each kind, how many faults have mattered.
using tally = std::map<std::string_view, int>;

void try_faults(const std::string& source, element_type type, std::uint32_t seed, tally& found) {
  const result<hlo::module> whole = module_in(type, source);
  if (!whole && type != element_type::f32) return;  // Not every op takes every type.
  INFO(concat("seed ", seed, " in ", type, ":\n", source));
  // Choosing for the whole program would spare some of the masks and halos that are to be spoiled.
  const result<partition_result> split = partition(unwrap(whole), {.chooses_for_whole_program = false});
  if (type != element_type::f32 &&
      (is_unsupported(split) || is_unsupported(results_of(*whole, split->program, seed, type))))
    return;
  if (!module_in(element_type::f64, source)) return;  // The oracle computes in f64.
  const result<oracle> judge = oracle_for(source, type, *whole, unwrap(split).program, seed);
  if (is_unsupported(judge)) return;
  for (const fault& each : faults_in(split->program)) {
    const auto results = results_of(*whole, each.program, seed, type);
    if (!results || !judge->is_violated_by(*results)) continue;
    ++found[each.kind];
    const check_report report = unwrap(checked(*whole, each.program, seed, type));
    CHECK_MESSAGE(report.verdict == check_verdict::failed, concat("seed ", seed, " in ", type, " with ", each.kind,
                                                                  ":\n", report, source, hlo::print(each.program)));
  }
}

constexpr auto layers = std::to_array<std::string_view>({
    R"(ENTRY main {
      x = f32[32,64] parameter(0), sharding={devices=[2,4]<=[8]}
      w = f32[64,32] parameter(1)
      ROOT y = f32[32,32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, sharding={devices=[2,1,4]<=[8] last_tile_dim_replicate}
    })",
    R"(ENTRY main {
      x = f32[128,5] parameter(0)
      c = f32[128,5] cosine(x), sharding={devices=[2,4]<=[8]}
      zero = f32[] constant(0)
      ROOT y = f32[128] reduce(c, zero), dimensions={1}, to_apply=sum, sharding={devices=[2,4]<=[8] last_tile_dim_replicate}
    })",
    R"(ENTRY main {
      x = f32[16,24] parameter(0), sharding={devices=[2,4]<=[8]}
      zero = f32[] constant(0)
      y = f32[16,24] reduce-window(x, zero), window={size=1x3 pad=0_0x1_1}, to_apply=sum
      ROOT t = f32[16,24] tanh(y), sharding={devices=[8,1]<=[8]}
    })",
});

}  // namespace

TEST_CASE("the check finds each kind of fault in sums, masks and halos of each type") {
  for (const element_type type : float_types) {
    tally found;
    for (const std::string_view layer : layers) try_faults(std::string(reducers).append(layer), type, 1, found);
    CAPTURE(concat(type));
    CHECK(found.size() == 4);
  }
}

TEST_CASE("the check finds the faults that matter in random programs") {
  const std::uint32_t first = from_environment("TESSERA_FIRST_SEED", 0);
  for (const element_type type : float_types) {
    tally found;
    for (std::uint32_t seed = first; seed < first + from_environment("TESSERA_MUTATED_PROGRAMS", 4); ++seed) {
      try_faults(random_program(seed).to_text(), type, seed, found);
    }
    CHECK(!found.empty());
    if (std::getenv("TESSERA_MUTATED_PROGRAMS") == nullptr) continue;
    for (const auto& [kind, count] : found) MESSAGE(concat(type, ": ", count, " with ", kind));
  }
}

}  // namespace tessera::testing::mutation_test
