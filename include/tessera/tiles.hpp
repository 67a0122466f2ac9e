// Tile assignments: which device holds which tile of a grid.
#pragma once

#include <tessera/tiles/digit.hpp>
#include <tessera/tiles/digit_list.hpp>
#include <tessera/tiles/int_span.hpp>
#include <tessera/tiles/iota_axes.hpp>
#include <tessera/tiles/iota_tiles.hpp>
#include <tessera/tiles/literals.hpp>
#include <tessera/tiles/materialized_tiles.hpp>
#include <tessera/tiles/parse.hpp>
#include <tessera/tiles/static_tiles.hpp>
#include <tessera/tiles/tile_assignment.hpp>
#include <tessera/tiles/tiling.hpp>
