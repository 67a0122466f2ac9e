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

/// A compiler cannot print the parser's message, only a line of source, so each common fault has a line here.
consteval void reject_known_fault(const error& failure) {
  const auto says = [&](std::string_view words) { return failure.message().find(words) != std::string_view::npos; };
  if (says("tiles but names")) {
    malformed_literal("the tile counts must multiply to the device count");
  } else if (says("is not a permutation")) {
    malformed_literal("T(...) must name each axis once");
  } else if (says("is named twice")) {
    malformed_literal("no device may be named twice");
  } else if (says("negative")) {
    malformed_literal("no device, size or axis may be negative");
  } else if (says("must all be positive") || says("multiply to more than")) {
    malformed_literal("sizes must be positive and multiply to less than 2^31");
  } else if (says("is larger than")) {
    malformed_literal("a number is too large");
  } else if (says("has no axis") || says("is not a part of an axis")) {
    malformed_literal("an axis is not one of the mesh, or not a part of one");
  } else if (says("is used twice") || says(" overlap")) {
    malformed_literal("no axis, or part of one, may be used twice");
  }
}

struct literal_capacity {
  int rank = iota_tiles::rank_capacity;
  int digits = iota_tiles::digit_capacity;
  int listed_devices = 0;
};

/// The room that a literal needs: the default, unless it takes more.
consteval literal_capacity check_tiles_literal(std::string_view source) {
  const result<tile_assignment> tiles = parse_tile_assignment(source);
  if (!tiles) {
    reject_known_fault(tiles.error());
    malformed_literal("write [dims]<=[n], [dims]<=[reshape]T(permutation) or [dims] and a list of devices");
  }
  literal_capacity capacity{.listed_devices = tiles->is_materialized() ? device_count(*tiles) : 0};
  if (tile_dims(*tiles).size() > capacity.rank) capacity.rank = tile_dims(*tiles).size();
  if (!tiles->is_materialized() && static_cast<int>(iota_digits(*tiles)->size()) > capacity.digits) {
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
