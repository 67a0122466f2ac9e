// Iotas as static_tiles. The compiler parses, creates, reshapes and transposes them, so those have no time to report.
#include "any_form.hpp"

namespace tessera::benchmarks {
namespace {

template <auto Tiles>
void add_static_tiles() {
  for (const workload& input : workloads()) {
    if (concat(Tiles) != std::string_view(input.iota_text)) continue;
    const cases suite{"static", "tessera", input};
    add_queries(suite, [] { return static_tiles<Tiles>(); });
    add_compare_to_list(suite, static_tiles<Tiles>());
  }
}

[[maybe_unused]] const bool registered = [] {
  add_static_tiles<"[2,2,2]<=[2,2,2]T(2,1,0)"_tiles>();
  add_static_tiles<"[16,16,16]<=[16,16,16]T(2,1,0)"_tiles>();
  add_static_tiles<"[256,64,64]<=[64,64,256]T(2,1,0)"_tiles>();
  return true;
}();

}  // namespace
}  // namespace tessera::benchmarks
