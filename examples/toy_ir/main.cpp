// Partitions a two-layer network in the toy IR over 2 x 4 workers, and prints what each worker runs.

#include <iostream>

#include <tessera/hlo/print.hpp>
#include <tessera/spmd/adapt.hpp>
#include <tessera/support/diagnostic.hpp>

#include "adapter.hpp"

namespace {

tessera::result<std::string> partition_network() {
  toy::Function network{.workers = 8};
  toy::Node* batch = network.input({16, 32}, {{.dim = 0, .ways = 2, .every = 4}});
  toy::Node* up = network.input({32, 64}, {{.dim = 1, .ways = 4, .every = 1}});
  toy::Node* down = network.input({64, 32}, {{.dim = 0, .ways = 4, .every = 1}});
  toy::Node* hidden = network.apply(toy::Kind::MatMul, {batch, up});
  toy::Node* scores = network.apply(toy::Kind::MatMul, {hidden, down});
  network.outputs = {network.apply(toy::Kind::RowSoftmax, {scores})};

  TESSERA_TRY(tessera::partition_in_place(network, {.devices = network.workers}));

  TESSERA_TRY_ASSIGN(const tessera::hlo::module per_worker, tessera::to_hlo(network));
  return tessera::hlo::print(per_worker);
}

}  // namespace

int main() {
  const tessera::result<std::string> printed = partition_network();
  if (!printed) {
    std::cerr << render(printed.error()).view() << '\n';
    return 1;
  }
  std::cout << *printed;
}
