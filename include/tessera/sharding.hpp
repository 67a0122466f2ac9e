// Shardings, meshes, placements and groups of devices, with their algebra and their text.
#pragma once

#include <tessera/sharding/axes.hpp>
#include <tessera/sharding/device_groups.hpp>
#include <tessera/sharding/device_order.hpp>
#include <tessera/sharding/device_pairs.hpp>
#include <tessera/sharding/kinds.hpp>
#include <tessera/sharding/mesh.hpp>
#include <tessera/sharding/named_sharding.hpp>
#include <tessera/sharding/owners.hpp>
#include <tessera/sharding/parse.hpp>
#include <tessera/sharding/partition_spec.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/sharding/refine.hpp>
#include <tessera/sharding/replica_groups.hpp>
#include <tessera/sharding/sharding.hpp>
#include <tessera/sharding/shardy.hpp>
#include <tessera/sharding/to_placement.hpp>
#include <tessera/sharding/transform.hpp>
