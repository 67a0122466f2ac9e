// Tiled shardings. XLA parses a tile assignment only as part of one.
#include <tessera/sharding/parse.hpp>

#include "suite.hpp"

namespace tessera::benchmarks {
namespace {

void add_sharding(const cases& suite, const std::string& tiles_text) {
  const std::string source = "{devices=" + tiles_text + '}';
  sharding value = *parse_sharding(source);
  suite.add("create", [tiles = value.tiles()] { return sharding::tiled(tiles); });
  suite.add("copy", [value] { return value; });
  suite.add("compare", [value, twin = *parse_sharding(source)] { return value == twin; });
  suite.add("hash", [value] { return value.hash(); });
  suite.add("parse", [source] { return parse_sharding(source); });
  suite.add("print", [value] { return concat(value); });
}

[[maybe_unused]] const bool registered = [] {
  for (const workload& input : workloads()) {
    add_sharding({"sharding_iota", "tessera", input}, input.iota_text);
    add_sharding({"sharding_list", "tessera", input}, input.list_text);
  }
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
