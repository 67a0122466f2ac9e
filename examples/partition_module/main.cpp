// Partitions a product whose contracted dimension is split over four devices, and prints what each device runs.

#include <iostream>
#include <string>
#include <string_view>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/spmd/partition.hpp>
#include <tessera/support/diagnostic.hpp>

constexpr std::string_view product = R"(ENTRY product {
  x = f32[16,64] parameter(0), sharding={devices=[1,4]<=[4]}
  w = f32[64,32] parameter(1), sharding={devices=[4,1]<=[4]}
  ROOT y = f32[16,32] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}, sharding={replicated}
})";

tessera::result<std::string> per_device_text(std::string_view source) {
  TESSERA_TRY_ASSIGN(const tessera::hlo::module whole, tessera::hlo::parse(source));
  TESSERA_TRY_ASSIGN(const tessera::partition_result split, tessera::partition(whole, {.devices = 4}));
  return tessera::hlo::print(split.program);
}

int main() {
  const tessera::result<std::string> printed = per_device_text(product);
  if (!printed) {
    std::cerr << render(printed.error(), "product.hlo", product).view() << '\n';
    return 1;
  }
  std::cout << *printed;
}
