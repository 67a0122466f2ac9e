// A distributed matrix product C = A B whose tile shapes, buffer sizes and groups are all compile-time constants.
//
// Eight devices form a 2 x 4 mesh. 'x' splits the rows of A and C, and 'y' the contracted dimension. Each device
// multiplies its own tiles, and a reduce-scatter along 'y' sums the partial products and splits C's columns.
// Change a literal or a size, and the buffers follow or the build fails.

#include <array>
#include <cstdint>
#include <cstdio>

#include <tessera/sharding.hpp>

namespace {

using namespace tessera;

constexpr int devices = 8;
constexpr int rows = 6;
constexpr int depth = 16;
constexpr int columns = 12;

// A sharding owns memory, so the constant is its placement.
constexpr placement a_at = *to_placement("{mesh['x'=2,'y'=4], [{'x'}, {'y'}]}"_sharding, devices);
constexpr placement b_at = *to_placement("{mesh['x'=2,'y'=4], [{'y'}, {}]}"_sharding, devices);
constexpr placement c_at = *to_placement("{mesh['x'=2,'y'=4], [{'x'}, {'y'}]}"_sharding, devices);

static_assert(same_axes(a_at.axes(1), b_at.axes(0)), "A and B must split the contracted dimension alike");
static_assert(same_axes(a_at.axes(0), c_at.axes(0)), "A and C must split their rows alike");
static_assert(same_axes(a_at.axes(1), c_at.axes(1)), "the devices that sum must be those that split C's columns");
static_assert(b_at.tile_count(1) == 1, "each device needs all of B's columns");
static_assert(divides_evenly(a_at, {rows, depth}) && divides_evenly(c_at, {rows, columns}), "tiles are not padded");

template <int Rows, int Columns>
using matrix = std::array<std::array<std::int64_t, Columns>, Rows>;

using a_tile = matrix<tile_sizes(a_at, {rows, depth})[0], tile_sizes(a_at, {rows, depth})[1]>;
using b_tile = matrix<tile_sizes(b_at, {depth, columns})[0], tile_sizes(b_at, {depth, columns})[1]>;
using c_tile = matrix<tile_sizes(c_at, {rows, columns})[0], tile_sizes(c_at, {rows, columns})[1]>;
using partial_product = matrix<std::tuple_size_v<a_tile>, columns>;

static_assert(std::same_as<a_tile, matrix<3, 4>> && std::same_as<b_tile, matrix<4, 12>>);
static_assert(std::same_as<c_tile, matrix<3, 3>>);

constexpr int group_size = a_at.tile_count(1);

/// The devices that sum together: those that differ only in their part of the contracted dimension.
constexpr auto groups = [] {
  const replica_groups summing = replica_groups::along(a_at.axes(1), devices);
  std::array<std::array<int, group_size>, devices / group_size> table{};
  for (int group = 0; group < summing.group_count(); ++group) {
    for (int member = 0; member < group_size; ++member) table[group][member] = summing.member(group, member);
  }
  return table;
}();

static_assert(groups[0] == std::array{0, 1, 2, 3} && groups[1] == std::array{4, 5, 6, 7});

/// The block of `whole` that has the size of a Block and the given index.
template <class Block, class Whole>
Block block_of(const Whole& whole, std::size_t block_row, std::size_t block_column) {
  Block block{};
  for (std::size_t row = 0; row < block.size(); ++row) {
    for (std::size_t column = 0; column < block[row].size(); ++column) {
      block[row][column] = whole[(block_row * block.size()) + row][(block_column * block[row].size()) + column];
    }
  }
  return block;
}

template <class Tile, class Whole>
Tile tile_of(const Whole& whole, const placement& where, int device) {
  return block_of<Tile>(whole, index_along(where.axes(0), device), index_along(where.axes(1), device));
}

template <class Product, class A, class B>
Product multiply(const A& a, const B& b) {
  static_assert(std::tuple_size_v<typename A::value_type> == std::tuple_size_v<B>);
  Product c{};
  for (std::size_t row = 0; row < c.size(); ++row) {
    for (std::size_t column = 0; column < c[row].size(); ++column) {
      for (std::size_t step = 0; step < b.size(); ++step) c[row][column] += a[row][step] * b[step][column];
    }
  }
  return c;
}

/// Member j of each group receives the sum of block j of the group's partial products.
std::array<c_tile, devices> reduce_scatter(const std::array<partial_product, devices>& partial) {
  std::array<c_tile, devices> sums{};
  for (const auto& group : groups) {
    for (int member = 0; member < group_size; ++member) {
      c_tile& sum = sums[group[member]];
      for (const int sender : group) {
        const auto term = block_of<c_tile>(partial[sender], 0, member);
        for (std::size_t row = 0; row < sum.size(); ++row) {
          for (std::size_t column = 0; column < sum[row].size(); ++column) sum[row][column] += term[row][column];
        }
      }
    }
  }
  return sums;
}

/// Irregular, so that a tile in the wrong place changes the product.
template <class Matrix>
Matrix filled(std::int64_t seed) {
  Matrix values{};
  for (auto& row : values) {
    for (std::int64_t& value : row) value = seed = seed * 48271 % 10007;
  }
  return values;
}

}  // namespace

int main() {
  const auto a = filled<matrix<rows, depth>>(1);
  const auto b = filled<matrix<depth, columns>>(2);

  std::array<partial_product, devices> partial{};
  for (int device = 0; device < devices; ++device) {
    partial[device] = multiply<partial_product>(tile_of<a_tile>(a, a_at, device), tile_of<b_tile>(b, b_at, device));
  }
  const std::array<c_tile, devices> c = reduce_scatter(partial);

  const auto plain = multiply<matrix<rows, columns>>(a, b);
  int agreeing = 0;
  for (int device = 0; device < devices; ++device)
    agreeing += c[device] == tile_of<c_tile>(plain, c_at, device) ? 1 : 0;
  std::printf("%d of %d devices hold their tile of the plain product\n", agreeing, devices);
  return agreeing == devices ? 0 : 1;
}
