// Errors are values in constant evaluation too. g++ 12 destroys a result that comes out of ?: too early, and these
// reach each place where the parsers choose between two readers.

#include <tessera/sharding.hpp>

namespace tessera {

static_assert(!parse_tile_assignment("devices[2]<=[2]"));
static_assert(!parse_sharding("{mesh['x'=2], [{'y'}]}"));
static_assert(!parse_sharding("{mesh['x'=2], [{'x':(1)3}]}"));
static_assert(!parse_sharding("{mesh['x'=2], device_ids=(0,-1), [{'x'}]}"));
static_assert(!parse_sharding("{replicated metadata={op_name=3}}"));
static_assert(!parse_sharding("{replicated metadata={{op_name=3}}}"));
static_assert(!parse_replica_groups("mesh['x'=2] {'y'}"));

}  // namespace tessera
