// The one cost model: what communication, arithmetic and memory traffic cost, in bytes or on a machine in seconds.
#pragma once

#include <tessera/cost/built_in_machines.hpp>
#include <tessera/cost/curve.hpp>
#include <tessera/cost/interconnect.hpp>
#include <tessera/cost/machine.hpp>
#include <tessera/cost/prices.hpp>
#include <tessera/cost/transfer.hpp>
