// What the lowerings know about the rules of their ops. It is all that the passes before emission need of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <tessera/spmd/detail/graph/graph.hpp>
#include <tessera/spmd/rule_registry.hpp>

namespace tessera::detail {

/// What a lowering does with a split factor of the kind `exchanged`.
enum class rule_use : std::uint8_t {
  none,       ///< It needs no rule at all.
  gathers,    ///< It takes the factor whole.
  exchanges,  ///< It moves the elements between the tiles itself.
};

/// From the table in lowerings.ipp.
[[nodiscard]] rule_use rule_use_of(const node& at) noexcept;

class chooser;
struct strategy;

/// What the choice for the whole program needs of a lowering. One without `choose` is left to itself.
struct forecast {
  /// The strategy that the lowering would take now. Nothing if it would do more than run the op under a strategy.
  std::optional<strategy> (*choose)(chooser&, const node&) = nullptr;
  /// What it exchanges under a strategy, whichever tiles are at hand. Infinite if it would not follow that strategy.
  double (*exchange_cost)(chooser&, const node&, const strategy&) = nullptr;
  bool can_spread = false;  ///< Whether it follows those of strategy_table::spreading.
};

/// From the same table.
[[nodiscard]] forecast forecast_of(const node& at) noexcept;

/// It follows from the layouts, which only the source has.
[[nodiscard]] result<sharding_rule> bitcast_rule(const graph& flat, const node& at);

/// A node as its handler sees it.
class call_of_node {
 public:
  call_of_node(const graph& flat, const node& at) : site_{flat.source, at.source, {}} {
    for (const value_id tensor : flat.tensors(at)) shapes_.push_back(&flat.type_of(tensor));
    const std::span<const shape* const> all = shapes_;
    site_.arrays = {.operands = all.first(at.operand_count), .results = all.subspan(at.operand_count)};
  }
  call_of_node(const call_of_node&) = delete;
  call_of_node& operator=(const call_of_node&) = delete;
  ~call_of_node() = default;

  [[nodiscard]] const custom_call_site& site() const noexcept { return site_; }

 private:
  small_vector<const shape*, 6> shapes_;
  custom_call_site site_;
};

/// The user's, or else the built-in one. Null if neither takes the call.
[[nodiscard]] const op_handler* handler_for(const custom_call_site& call, const rule_registry& registered);

[[nodiscard]] bool takes_arrays(const custom_call_site& call);

/// Whether it takes arrays, and gives one or a tuple of them, as a call with a rule must.
[[nodiscard]] bool is_flat_call(const custom_call_site& call);

/// As check_rule, but a dimension with one factor may have any size. That suits a rule by which the call itself is not
/// run on tiles.
[[nodiscard]] result<void> check_rule_loosely(const sharding_rule& rule, op_arrays arrays);

}  // namespace tessera::detail
