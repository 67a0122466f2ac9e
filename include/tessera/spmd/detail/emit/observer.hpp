// Lets side jobs of emission, such as control dependencies and explanations, see each instruction as it is written.
#pragma once

#include <cstddef>
#include <optional>

#include <tessera/spmd/detail/graph/versions.hpp>

namespace tessera::detail {

struct reshard_request {
  const node* user = nullptr;     ///< Null for a result of the program.
  std::optional<value_id> array;  ///< Empty for an array within the lowering of an op.
  type_id type{};
  placement_id from{};
  placement_id to{};
};

/// Where the instructions of a node's lowering begin.
struct lowering_start {
  std::size_t in_module = 0;
  std::size_t in_computation = 0;  ///< The one of the node's region.
};

/// Of nested lowerings and reshards, the inner is heard of first.
class lowering_observer {
 public:
  virtual ~lowering_observer() = default;

  /// `first` counts in the module. `blamed` is the node that an error about the reshard would name.
  virtual void resharded(const reshard_request& /*request*/, const node& /*blamed*/, std::size_t /*first*/) {}
  virtual void lowered(node_id id, lowering_start start) = 0;

  /// All that it has heard so far was of a program that is given up.
  virtual void restarted() {}
};

}  // namespace tessera::detail
