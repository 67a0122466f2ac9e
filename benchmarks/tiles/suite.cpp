#include <algorithm>
#include <cstdlib>
#include <new>
#include <random>

#include "suite.hpp"

namespace tessera::benchmarks {
namespace {

std::uint64_t allocations = 0;

std::string with_commas(const std::vector<int>& numbers) {
  std::string out;
  for (const int number : numbers) out += (out.empty() ? "" : ",") + std::to_string(number);
  return out;
}

workload make_workload(int rows, int columns, int layers) {
  workload made{.devices = rows * columns * layers,
                .dims = {rows, columns, layers},
                .reshape = {layers, columns, rows},
                .permutation = {2, 1, 0},
                .new_dims = {rows * columns, layers},
                .new_order = {1, 0, 2}};
  for (int position = 0; position < made.devices; ++position) {
    const int row = position / (columns * layers);
    const int column = position / layers % columns;
    made.iota_order.push_back(((((position % layers) * columns) + column) * rows) + row);
  }
  std::mt19937 random(1);
  made.shuffled = made.iota_order;
  std::ranges::shuffle(made.shuffled, random);

  const std::string grid = '[' + with_commas(made.dims) + ']';
  made.iota_text = grid + "<=[" + with_commas(made.reshape) + "]T(" + with_commas(made.permutation) + ')';
  made.list_text = grid + with_commas(made.shuffled);

  const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
  for (auto& index : made.indices) index = {below(rows), below(columns), below(layers)};
  for (int& device : made.probed_devices) device = below(made.devices);
  return made;
}

}  // namespace

const std::vector<workload>& workloads() {
  static const std::vector<workload> all = {make_workload(2, 2, 2), make_workload(16, 16, 16),
                                            make_workload(256, 64, 64)};
  return all;
}

std::uint64_t allocation_count() noexcept { return allocations; }

}  // namespace tessera::benchmarks

// The array forms call these, and so do shared libraries.
void* operator new(std::size_t size) {
  ++tessera::benchmarks::allocations;
  if (void* const memory = std::malloc(size == 0 ? 1 : size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
