// Iotas, as iota_tiles and in a tile_assignment.
#include "any_form.hpp"

namespace tessera::benchmarks {
namespace {

void add_iota_tiles(const workload& input) {
  const cases suite{"iota", "tessera", input};
  const auto make = [&input] { return make_iota_tiles(input.dims, input.reshape, input.permutation); };
  add_operations(suite, make);
  add_compare_to_list(suite, *make());
  suite.add("parse", [&input] { return parse_iota_tiles(input.iota_text); });
}

void add_tile_assignment(const workload& input) {
  const cases suite{"assignment_iota", "tessera", input};
  const auto make = [&input] { return tile_assignment::iota(input.dims, input.reshape, input.permutation); };
  add_operations(suite, make);
  add_compare_to_list(suite, *make());
  suite.add("parse", [&input] { return parse_tile_assignment(input.iota_text); });
}

[[maybe_unused]] const bool registered = [] {
  for (const workload& input : workloads()) {
    add_iota_tiles(input);
    add_tile_assignment(input);
  }
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
