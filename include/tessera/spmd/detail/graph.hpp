// The form in which a module is propagated and partitioned: calls inlined, tuples dissolved, annotations read.
//
// Every value is one array or token. A node has any number of results, and refers to its instruction in the source
// module for its attributes.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/spmd/detail/factor_map.hpp>
#include <tessera/spmd/detail/tables.hpp>
#include <tessera/support/result.hpp>

namespace tessera {
struct spmd_options;
}

namespace tessera::detail {

enum class node_id : std::uint32_t {};
enum class value_id : std::uint32_t {};
enum class type_id : std::uint32_t {};
enum class rule_id : std::uint32_t {};
enum class placement_id : std::uint32_t { replicated };

/// A set of dimensions. Those from the 64th on share one bit.
class dim_set {
 public:
  [[nodiscard]] static constexpr dim_set all() noexcept { return dim_set(~std::uint64_t{0}); }

  constexpr dim_set() noexcept = default;
  constexpr void add(int dim) noexcept { bits_ |= bit(dim); }
  [[nodiscard]] constexpr bool contains(int dim) const noexcept { return (bits_ & bit(dim)) != 0; }
  [[nodiscard]] constexpr bool empty() const noexcept { return bits_ == 0; }
  [[nodiscard]] constexpr std::uint64_t bits() const noexcept { return bits_; }
  friend constexpr bool operator==(dim_set, dim_set) = default;

 private:
  constexpr explicit dim_set(std::uint64_t bits) noexcept : bits_(bits) {}
  static constexpr std::uint64_t bit(int dim) noexcept { return std::uint64_t{1} << (dim < 63 ? dim : 63); }

  std::uint64_t bits_ = 0;
};

struct annotation {
  placement_id where = placement_id::replicated;
  dim_set open;  ///< The dimensions that propagation may split further.
};

struct value {
  type_id type{};
  node_id producer{};
  placement_id where = placement_id::replicated;
  std::uint32_t use_count = 0;
  dim_set open = dim_set::all();
  bool annotated = false;

  /// For a constant, an iota or a short chain of cheap ops over them, the length of that chain; otherwise 0. Such a
  /// value is made again wherever it is wanted.
  std::uint8_t constant_depth = 0;

  /// Whether it has no placement of its own. One that had would tie its unrelated users together.
  [[nodiscard]] bool floats() const noexcept { return constant_depth > 0 && !annotated; }
};

/// An annotation on a value that some other node computes is a node with the opcode `copy`.
struct node {
  opcode code = opcode::copy;
  bool live = false;
  hlo::instruction_id source{};
  std::optional<rule_id> rule;
  std::uint32_t operand_count = 0;
  pool_range tensors;
};

struct graph {
  const hlo::module& source;
  int device_count = 1;

  id_vector<node_id, node> nodes;
  id_vector<value_id, value> values;
  std::vector<value_id> tensor_pool;
  interner<shape, type_id> types;
  interner<placement, placement_id> placements;
  std::deque<factor_map> rules;

  /// The live nodes, each after its operands' producers. The entry's parameters come first, in order.
  std::vector<node_id> schedule;
  std::vector<value_id> outputs;

  /// Operands, then results.
  [[nodiscard]] std::span<const value_id> tensors(const node& at) const noexcept { return at.tensors.in(tensor_pool); }
  [[nodiscard]] std::span<const value_id> operands(const node& at) const noexcept {
    return tensors(at).first(at.operand_count);
  }
  [[nodiscard]] std::span<const value_id> results(const node& at) const noexcept {
    return tensors(at).subspan(at.operand_count);
  }

  [[nodiscard]] const shape& type_of(value_id id) const noexcept { return types[values[id].type]; }
  [[nodiscard]] const op& op_of(const node& at) const noexcept { return source.op_of(at.source); }
  [[nodiscard]] const factor_map& rule_of(const node& at) const noexcept { return rules[hlo::index_of(*at.rule)]; }

  /// Gives an error the node's place and name.
  [[nodiscard]] error blame(const node& at, error failure) const {
    return std::move(failure).or_at(source.place_of(at.source)).with_prefix('%', source.name_of(at.source), ": ");
  }
};

/// Which values an instruction of the source stands for. One in a called computation has a trace for each call.
struct instruction_trace {
  hlo::instruction_id instruction{};
  small_vector<value_id, 2> leaves;
};

/// The annotation for a value of this shape whose arrays lie as `leaves` say.
[[nodiscard]] sharding spell(const graph& flat, const shape& whole, std::span<const placement_id> leaves);

// The passes, in order.

/// Checks the options, and the module unless they say not to.
[[nodiscard]] result<graph> flatten(const hlo::module& program, const spmd_options& options,
                                    std::vector<instruction_trace>* traces = nullptr);

/// Gives each live node the rule of its op.
[[nodiscard]] result<void> attach_rules(graph& flat, const spmd_options& options);

/// Settles `where` for every value that does not float.
void propagate_placements(graph& flat);

}  // namespace tessera::detail
