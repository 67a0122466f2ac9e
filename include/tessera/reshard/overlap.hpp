// What the tiles of one cutting of a dimension have in common with those of another.
//
//   10 elements    source  |0 1 2|3 4 5|6 7 8|9|       turn 0:  0>0 (3)  1>1 (2)  2>2 (1)
//                  target  |0 1 2 3|4 5 6 7|8 9|       turn 1:  1>0 (1)  2>1 (2)  3>2 (1)
#pragma once

#include <cstdint>
#include <vector>

namespace tessera {

/// Starts count from the beginning of each tile.
struct tile_overlap {
  int source_tile = 0;
  int target_tile = 0;
  std::int64_t source_start = 0;
  std::int64_t target_start = 0;
  std::int64_t length = 0;
};

/// Overlaps in which no tile sends twice or receives twice.
struct overlap_turn {
  std::vector<tile_overlap> overlaps;
  std::int64_t length = 0;  ///< That of the longest.
  bool is_diagonal = true;  ///< Whether each is between tiles of the same number.
};

struct dim_overlaps {
  int source_tiles = 1;
  int target_tiles = 1;
  std::vector<overlap_turn> turns;  ///< Without any, each tile goes whole to that of the same number.
};

}  // namespace tessera
