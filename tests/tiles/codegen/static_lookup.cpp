// Lookups in static_tiles, each beside the arithmetic one would write by hand. same_code.cmake compares the pairs.
#include <tessera/tiles.hpp>

using namespace tessera::literals;

using columns = tessera::static_tiles<"[4,2]<=[2,4]T(1,0)"_tiles>;
using uneven = tessera::static_tiles<"[7,3,5]<=[5,3,7]T(2,1,0)"_tiles>;
using large = tessera::static_tiles<"[256,64,64]<=[64,64,256]T(2,1,0)"_tiles>;

extern "C" {

int static_position(int position) { return device_at(columns(), position); }
unsigned by_hand_position(unsigned position) { return (position / 2) + (position % 2 * 4); }

int static_uneven_position(int position) { return device_at(uneven(), position); }
unsigned by_hand_uneven_position(unsigned position) {
  return (position % 5 * 21) + (position / 5 % 3 * 7) + (position / 15);
}

int static_inverse(int device) { return position_of(columns(), device); }
unsigned by_hand_inverse(unsigned device) { return (device % 4 * 2) + (device / 4); }

int static_index(int row, int column) { return device_at_index(columns(), {row, column}); }
int by_hand_index(int row, int column) { return row + (column * 4); }

int static_uneven_index(int row, int column, int layer) { return device_at_index(uneven(), {row, column, layer}); }
int by_hand_uneven_index(int row, int column, int layer) { return row + (column * 7) + (layer * 21); }

int static_large_index(int row, int column, int layer) { return device_at_index(large(), {row, column, layer}); }
int by_hand_large_index(int row, int column, int layer) { return row + (column * 256) + (layer * 16384); }
}
