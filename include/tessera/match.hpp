// Matchers and rewrites, over any IR, for collectives that move more than their users read.
#pragma once

#include <tessera/match/collectives.hpp>
#include <tessera/match/graph.hpp>
#include <tessera/match/groups.hpp>
#include <tessera/match/offset.hpp>
#include <tessera/match/price.hpp>
#include <tessera/match/rewrite.hpp>
#include <tessera/match/slices.hpp>
#include <tessera/match/specs.hpp>
