// Lists of devices, as materialized_tiles and in a tile_assignment.
#include "any_form.hpp"

namespace tessera::benchmarks {
namespace {

void add_materialized_tiles(const workload& input) {
  const cases suite{"list", "tessera", input};
  add_operations(suite, [&input] { return make_materialized_tiles(input.dims, input.shuffled); });
  // A list looks for its iota when it is made, so that is part of the time.
  suite.add("recover_iota", [&input] { return to_iota_tiles(*make_materialized_tiles(input.dims, input.iota_order)); });
}

void add_tile_assignment(const workload& input) {
  const cases suite{"assignment_list", "tessera", input};
  const auto make = [&input]() -> result<tile_assignment> {
    TESSERA_TRY_ASSIGN(materialized_tiles list, make_materialized_tiles(input.dims, input.shuffled));
    return list;
  };
  add_operations(suite, make);
  suite.add("create_checked", make);  // There is no other kind.
  suite.add("parse", [&input] { return parse_tile_assignment(input.list_text); });
}

[[maybe_unused]] const bool registered = [] {
  for (const workload& input : workloads()) {
    add_materialized_tiles(input);
    add_tile_assignment(input);
  }
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
