// Which tiles of each value the per-device program has so far. Emission adds to this table, and choices read it.
//
// A value is not forced into its propagated placement. It keeps the tile that its op gave, perhaps unreduced, and each
// user asks for the placement that it needs. Every tile that is made of a value is a *version* of it:
//
//   y = dot(x, w), split along k        version 1: unreduced                 what the dot gave
//   a user wants y split by rows        version 2: {devices=[4,1]<=[4]}      a reduce-scatter of 1
//   another wants it whole              version 3: {replicated}              an all-gather of 2, the cheaper source
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include <tessera/spmd/detail/graph/graph.hpp>

namespace tessera::detail {

/// An instruction of the per-device program.
using local_id = hlo::instruction_id;
using local_list = small_vector<local_id, 4>;

/// One placement in which a value exists. Unreduced parts may have a wider type than the value (`type_of_parts`).
struct version {
  local_id instruction{};
  placement_id where{};
  std::optional<opcode> combiner = opcode::add;  ///< What finishes it, if it is unreduced.
  const node* reduced_by = nullptr;              ///< The op whose partial results these are.
  int sum_count = 1;                             ///< Of how many ops the partial results were added up.
};

/// The combiner of a version of which one device has each element, and the others nothing. That is no sum to be
/// reordered, so no arithmetic passes through it, and floating-point elements travel as their bits.
inline constexpr std::optional<opcode> by_owner;

/// The tuple that a loop or a branch takes. It grows while the region is written, as that asks for tiles from outside.
struct region_tuple {
  std::optional<std::int64_t> trips;  ///< Known or guessed. Nothing for a branch.
  local_list outside;
  std::int64_t hoisted_bytes = 0;  ///< By how much reshards moved out of the loop have made it larger.
};

/// Constants and broadcasts have no tile until a user asks for one, and are then made in the placement that it wants.
[[nodiscard]] inline bool is_made_on_demand(const graph& flat, value_id id) noexcept {
  const value& asked = flat.values[id];
  if (asked.constant_depth > 0) return true;
  // Of broadcasts in a row only the first is, which keeps the recursion shallow.
  const node& producer = flat.nodes[asked.producer];
  return producer.is_broadcast() && !asked.annotated && !producer.pinned &&
         !flat.producer_of(flat.operands(producer)[0]).is_broadcast();
}

/// Whether a constraint puts its value where that was propagated. A barrier or a preference only speaks to propagation,
/// and moves nothing.
[[nodiscard]] inline bool constraint_binds(const graph& flat, const node& at) noexcept {
  const value_id given = flat.operands(at)[0];
  const value& marked = flat.values[flat.results(at)[0]];
  return marked.annotated || marked.manual != flat.values[given].manual || is_made_on_demand(flat, given);
}

class version_table {
 public:
  explicit version_table(const graph& flat);

  /// `held_as` is the element type of the version's instruction.
  void add(value_id id, version added, element_type held_as);
  /// Forgets all versions of all values.
  void reset();
  void clear(value_id id) noexcept { lists_[id] = {}; }
  [[nodiscard]] bool has_any(value_id id) const noexcept { return lists_[id].latest.has_value(); }

  /// Null unless there is one in the value's own element type. The combiner matters only if `where` is unreduced.
  [[nodiscard]] const version* find(value_id id, placement_id where, opcode combiner = opcode::add) const noexcept;

  /// As the value's op gave it. Nothing if the value has no tile yet, or is made on demand.
  [[nodiscard]] std::optional<version> first(value_id id) const noexcept;

  /// The first version's placement, or else the propagated one.
  [[nodiscard]] placement_id present_place(value_id id) const noexcept;

  /// Where the value is to be had finished, at no cost if that is possible.
  [[nodiscard]] placement_id finished_place(value_id id) const noexcept;

  /// Where a region's input enters it, unless a user's reshard is moved outside.
  [[nodiscard]] placement_id entry_place(value_id input) const noexcept;

  /// The few versions that are worth pricing as the source of another: the latest, the first and the whole array.
  [[nodiscard]] small_vector<const version*, 10> sources(value_id id) const;

  /// Requires: the tuple lives for as long as the region is being written.
  void set_tuple(region_id id, region_tuple& tuple) noexcept { tuples_[id] = &tuple; }
  [[nodiscard]] region_tuple& tuple_of(region_id id) noexcept { return *tuples_[id]; }
  [[nodiscard]] const region_tuple& tuple_of(region_id id) const noexcept { return *tuples_[id]; }

 private:
  struct entry : version {
    std::optional<std::uint32_t> previous;
    bool is_widened = false;
  };

  struct list {
    std::optional<std::uint32_t> first;
    std::optional<std::uint32_t> latest;
    std::uint32_t count = 0;
  };

  const graph& flat_;
  id_vector<value_id, list> lists_;
  pool<entry> entries_;
  std::unordered_map<std::uint64_t, std::uint32_t> older_;  // By value and placement.
  id_vector<region_id, region_tuple*> tuples_;
};

}  // namespace tessera::detail
