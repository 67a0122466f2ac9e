// Random programs compute the same on every device after their collectives are rewritten, and lose each collective that
// a naive model says they can. TESSERA_RANDOM_PROGRAMS sets their number, and TESSERA_FIRST_SEED the first.
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <tessera/exec/cpu.hpp>
#include <tessera/hlo/optimize.hpp>
#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>

#include "generators/random_collectives.hpp"

namespace tessera::testing::random_rewrites_test {
namespace {

using device_results = std::vector<std::vector<numbers>>;  // By device, and then by result.

hlo::module verified(std::string_view source) {
  hlo::module program = unwrap(hlo::parse(source));
  unwrap(hlo::verify(program));
  return program;
}

/// Each device has inputs of its own, which are the same in each call.
device_results run(const hlo::module& program, device_counts counts) {
  cpu::executable compiled =
      unwrap(cpu::compile(program, {.threads = 1, .replicas = counts.replicas, .partitions = counts.partitions}));
  std::minstd_rand random(1);
  for (int device = 0; device < counts.total(); ++device) {
    for (int leaf = 0; leaf < std::ssize(compiled.parameter_shapes()); ++leaf) {
      const shape& form = compiled.parameter_shapes()[leaf];
      std::vector<std::int32_t> values(static_cast<std::size_t>(form.element_count()));
      for (std::int32_t& value : values) value = static_cast<std::int32_t>(random() % 1000000);
      unwrap(compiled.set_argument(device, leaf, unwrap(array::from_bytes(form, std::as_bytes(std::span(values))))));
    }
  }
  unwrap(compiled.run());
  device_results results(static_cast<std::size_t>(counts.total()));
  for (int device = 0; device < counts.total(); ++device) {
    for (int leaf = 0; leaf < std::ssize(compiled.result_shapes()); ++leaf) {
      const array value = unwrap(compiled.fetch_result(device, leaf));
      const auto keep = [&](auto elements) { results[device].emplace_back(elements.begin(), elements.end()); };
      compiled.result_shapes()[leaf].type == element_type::s64 ? keep(value.elements<std::int64_t>())
                                                               : keep(value.elements<std::int32_t>());
    }
  }
  return results;
}

struct verdict {
  std::string_view pattern = "miss";
  /// At least the share of the collective's traffic that the slice needs. A collective need only go if its slices
  /// together need no more than all.
  double cost = 2;
};

/// Judges one slice from where it did start on each device.
class naive_judge {
 public:
  naive_judge(const random_collective& collective, const random_slice& slice, device_counts counts,
              const device_results& starts)
      : collective_(collective), slice_(slice), counts_(counts), whole_(slice.operand.sizes()) {
    for (const std::vector<numbers>& of_device : starts) {
      std::vector<int>& corner = corners_.emplace_back();
      for (std::size_t dim = 0; dim < whole_.size(); ++dim) {
        const std::int64_t last = whole_[dim] - slice.sizes[dim];
        corner.push_back(static_cast<int>(std::clamp<std::int64_t>(of_device[slice.first_start + dim][0], 0, last)));
      }
    }
  }

  [[nodiscard]] verdict judge() const {
    const auto others = static_cast<double>(collective_.groups[0].size() - 1);
    if (!slice_.is_knowable || others == 0) return {};
    if (slice_.pad) return judge_window(*slice_.pad);
    if (!collective_.gathers) return is_scattered() ? verdict{"scatter", 0.5} : verdict{};
    const std::optional<std::vector<int>> from = sources();
    if (!from) return {};
    if (*from == rising(from->size())) return {"own", 0};
    return is_one_permute(*from) ? verdict{"permute", 1 / others} : verdict{};
  }

 private:
  /// Among replicas of several partitions, a piece may be one that no collective-permute can move.
  [[nodiscard]] verdict judge_window(random_pad pad) const {
    if (counts_.replicas > 1 && counts_.partitions > 1) return {};
    const int window = slice_.sizes[pad.dim];
    const auto members = static_cast<int>(collective_.groups[0].size());
    std::set<std::pair<int, int>> messages;
    for (const std::vector<int>& group : collective_.groups) {
      for (const int device : group) {
        for (int at = corners_[device][pad.dim] - pad.low, end = at + window; at < end; ++at) {
          const bool is_data = 0 <= at && at < members * pad.block;
          if (is_data && group[at / pad.block] != device) messages.emplace(group[at / pad.block], device);
        }
      }
    }
    // A message waits for a round in which neither of its ends is busy, and a round costs as much as its longest.
    std::map<int, int> sends;
    std::map<int, int> receives;
    for (const auto& [source, target] : messages) ++sends[source], ++receives[target];
    int rounds = 0;
    for (const auto& [source, target] : messages) rounds = std::max(rounds, sends[source] + receives[target] - 1);
    // One element more, since several rounds are only worth it if they save something.
    return {"padded", (1.0 + (rounds * std::min(window, pad.block))) / ((members - 1) * pad.block)};
  }

  /// Whether the members of each group read the same different blocks, and those fill a box.
  [[nodiscard]] bool is_scattered() const {
    const std::set<std::vector<int>> blocks(corners_.begin(), corners_.end());
    for (const std::vector<int>& group : collective_.groups) {
      std::set<std::vector<int>> read;
      for (const int device : group) read.insert(corners_[device]);
      if (read.size() != group.size() || read != blocks) return false;
    }
    std::size_t places = 1;
    for (std::size_t dim = 0; dim < whole_.size(); ++dim) {
      std::set<int> starts;
      for (const std::vector<int>& corner : blocks) starts.insert(corner[dim]);
      const auto is_gap = [&](int start, int next) { return next != start + slice_.sizes[dim]; };
      if (std::ranges::adjacent_find(starts, is_gap) != starts.end()) return false;
      places *= starts.size();
    }
    return places == blocks.size();
  }

  /// The device of whose operand each reads all and nothing else, if no two read the same.
  [[nodiscard]] std::optional<std::vector<int>> sources() const {
    std::vector<int> found(corners_.size());
    for (const std::vector<int>& group : collective_.groups) {
      for (const int device : group) {
        const std::vector<int> places = places_in(whole_, corners_[device], slice_.sizes, rising(whole_.size()));
        std::set<int> owners;
        for (const int place : places) owners.insert(slice_.owners[slice_.operand.origins[place]]);
        if (owners.size() != 1 || places.size() * group.size() != slice_.owners.size()) return std::nullopt;
        found[device] = group[*owners.begin()];
      }
    }
    return std::ranges::is_permutation(found, rising(found.size())) ? std::optional(found) : std::nullopt;
  }

  /// A collective-permute does the same within each replica, or the same within each partition.
  [[nodiscard]] bool is_one_permute(const std::vector<int>& from) const {
    bool by_partition = true;
    bool by_replica = true;
    for (int device = 0; device < counts_.total(); ++device) {
      const int partition = device % counts_.partitions;
      by_partition &= from[device] == device - partition + from[partition] && from[partition] < counts_.partitions;
      by_replica &=
          from[device] == from[device - partition] + partition && from[device] % counts_.partitions == partition;
    }
    return by_partition || by_replica;
  }

  const random_collective& collective_;
  const random_slice& slice_;
  device_counts counts_;
  std::vector<int> whole_;
  std::vector<std::vector<int>> corners_;
};

/// The computation that has the collectives.
hlo::computation_id body_of(const hlo::module& program) {
  const hlo::instruction_id root = program.root(program.entry());
  return program.opcode_of(root) == opcode::call ? program.callees(root)[0] : program.entry();
}

int count_of(const hlo::module& program, opcode code) {
  return static_cast<int>(std::ranges::count(program.instructions(body_of(program)), code,
                                             [&](hlo::instruction_id id) { return program.opcode_of(id); }));
}

void check_program(const random_program& sample, std::map<std::string_view, int>& seen) {
  hlo::module program = verified(sample.source());
  unwrap(hlo::optimize_collectives(program));
  const std::string printed = hlo::print(program);
  INFO(sample.source(), "became\n", printed);
  unwrap(hlo::verify(program));

  const device_results after = run(verified(printed), sample.counts());
  device_results starts = run(verified(sample.source_with_starts()), sample.counts());
  for (std::size_t device = 0; device < after.size(); ++device) {
    const auto end = starts[device].begin() + std::ssize(after[device]);
    CAPTURE(device);
    REQUIRE(std::ranges::equal(after[device], std::ranges::subrange(starts[device].begin(), end)));
    starts[device].erase(starts[device].begin(), end);
  }

  std::map<opcode, int> may_stay;
  const hlo::instruction_id* output = program.operands(program.root(body_of(program))).data();
  for (const random_collective& collective : sample.collectives()) {
    double total_cost = 0;
    for (const random_slice& slice : collective.slices) {
      const auto [pattern, cost] = naive_judge(collective, slice, sample.counts(), starts).judge();
      ++seen[pattern];
      total_cost += cost;
      const std::string_view name = program.name_of(*output);
      const bool is_still_there = program.opcode_of(*output++) == opcode::dynamic_slice && name == slice.name.view();
      if (pattern == "own") REQUIRE_FALSE(is_still_there);
    }
    const bool is_needed = collective.has_other_users || total_cost > 1;
    may_stay[collective.gathers ? opcode::all_gather : opcode::all_reduce] += is_needed ? 1 : 0;
  }
  for (const opcode code : {opcode::all_gather, opcode::all_reduce}) REQUIRE(count_of(program, code) <= may_stay[code]);
}

TEST_CASE("a window that needs hundreds of rounds is left alone") {
  // Every device reads the first block, which its owner would have to send to each in turn.
  const auto reasons = [](int devices) {
    hlo::module program = verified(concat(
        "HloModule m, num_partitions=", devices, "\nENTRY e { x = s32[1] parameter(0)  zero = s32[] constant(0)\n",
        "all = s32[", devices, "] all-gather(x), dimensions={0}, channel_id=1, replica_groups={}\n", "wide = s32[",
        devices + 1, "] pad(all, zero), padding=1_0\n",
        "ROOT mine = s32[2] dynamic-slice(wide, zero), dynamic_slice_sizes={2} }"));
    return unwrap(hlo::optimize_collectives(program)).left_alone;
  };
  CHECK(reasons(16).empty());
  CHECK(fails_with(result<void>(reasons(32768).at(0).reason), "more than 256 rounds", error_kind::unsupported));
}

TEST_CASE("every rewrite keeps every device's result, and every true pattern is found") {
  const std::uint32_t first = from_environment("TESSERA_FIRST_SEED", 0);
  const std::uint32_t count = from_environment("TESSERA_RANDOM_PROGRAMS", 150);
  std::map<std::string_view, int> seen;
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    check_program(random_program(seed), seen);
  }
  for (const std::string_view pattern : {"scatter", "own", "permute", "padded", "miss"}) {
    CAPTURE(pattern);
    CHECK(seen[pattern] >= count / 20);
  }
}

}  // namespace
}  // namespace tessera::testing::random_rewrites_test
