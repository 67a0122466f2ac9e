// Tile assignments as literals, checked by the compiler.
//
//   constexpr iota_tiles columns = "[4,2]<=[2,4]T(1,0)"_tiles;
//   constexpr auto listed = "[2,3]0,4,3,2,1,5"_tiles;    // Materialized, with array_storage<6>.
#pragma once

#include <cstddef>
#include <string_view>

#include <tessera/tiles/parse.hpp>

namespace tessera {
namespace detail {

template <std::size_t Size>
struct literal_text {
  char characters[Size] = {};

  consteval literal_text(const char (&source)[Size]) {
    for (std::size_t index = 0; index < Size; ++index) characters[index] = source[index];
  }
  [[nodiscard]] constexpr std::string_view view() const noexcept { return {characters, Size - 1}; }
};

// Not constexpr, so a call fails the build, and the compiler shows the line with the reason.
inline void malformed_literal(const char* /*reason*/) noexcept {}

struct literal_capacity {
  int rank = iota_tiles::rank_capacity;
  int digits = iota_tiles::digit_capacity;
  int listed_devices = 0;
};

/// The room that a literal needs: the default, unless it takes more.
consteval literal_capacity check_tiles_literal(std::string_view source) {
  scanner in(source);
  tiles_spelling spelling;
  if (!skip_devices_keyword(in) || !read_spelling(in, spelling) || !in.expect_end()) {
    malformed_literal("write [dims]<=[devices], [dims]<=[reshape]T(permutation) or [dims] and a list of devices");
  }
  const int devices = spelling.devices.empty() ? count_or_zero(spelling.reshape) : spelling.devices.size();
  if (devices == 0 || count_or_zero(spelling.dims) == 0) {
    malformed_literal("sizes must be positive and multiply to less than 2^31");
  }
  if (count_or_zero(spelling.dims) != devices) {
    malformed_literal("the tile counts must multiply to the device count");
  }
  if (!is_permutation(spelling.permutation, spelling.reshape.size())) {
    malformed_literal("T(...) must name each axis once");
  }
  const result<tile_assignment> tiles = assemble(spelling);
  if (!tiles) {
    malformed_literal("no device may be named twice");
  }
  literal_capacity capacity{.listed_devices = spelling.devices.size()};
  if (spelling.dims.size() > capacity.rank) capacity.rank = spelling.dims.size();
  if (spelling.devices.empty() && static_cast<int>(iota_digits(*tiles)->size()) > capacity.digits) {
    capacity.digits = max_digits;
  }
  return capacity;
}

}  // namespace detail

inline namespace literals {

/// An iota_tiles, a larger basic_iota_tiles if it takes one, or for a list a materialized value that holds it.
template <detail::literal_text Source>
consteval auto operator""_tiles() {
  constexpr detail::literal_capacity capacity = detail::check_tiles_literal(Source.view());
  if constexpr (capacity.listed_devices == 0) {
    return *parse_iota_tiles<basic_iota_tiles<capacity.rank, capacity.digits>>(Source.view());
  } else {
    const materialized_tiles tiles = materialize(*parse_tile_assignment(Source.view()));
    using storage = array_storage<capacity.listed_devices, capacity.rank>;
    return *make_materialized_tiles<storage>(tile_dims(tiles), tiles.devices());
  }
}

}  // namespace literals
}  // namespace tessera
