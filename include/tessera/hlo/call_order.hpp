// The computations of a module, bottom up.
#pragma once

#include <vector>

#include <tessera/hlo/module.hpp>

namespace tessera::hlo {

/// Every computation once, each after those that it calls, and otherwise in the module's order. (If computations
/// call each other in a circle, which verify rejects, one of them comes before its callee.)
[[nodiscard]] std::vector<computation_id> callees_first(const module& program);

}  // namespace tessera::hlo
