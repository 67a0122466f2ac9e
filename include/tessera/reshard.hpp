// Plans for changing an array's sharding, their cost, and the planner.
#pragma once

#include <tessera/reshard/options.hpp>
#include <tessera/reshard/overlap.hpp>
#include <tessera/reshard/plan.hpp>
#include <tessera/reshard/planner.hpp>
#include <tessera/reshard/shardings.hpp>
#include <tessera/reshard/step.hpp>
