// Shardings, reshard plans and reports for people to read: as text, SVG, HTML and JSON.
#pragma once

#include <tessera/show/plan.hpp>
#include <tessera/show/report.hpp>
#include <tessera/show/reshard_plan.hpp>
#include <tessera/show/sharding.hpp>
