// Lets go of gathered arrays, so that a later user gathers them again. It trades time for memory.
//
// A weight that is gathered for the forward pass would otherwise be held until the backward pass. Here a tile that is
// larger than its value's own lasts only until a product runs that does not use it.
#pragma once

#include <vector>

#include <tessera/spmd/detail/emit/partitioner.hpp>

namespace tessera::detail {

class regatherer final : public lowering_observer {
 public:
  explicit regatherer(partitioner& context) : context_(context), gathered_(context.flat.regions.size()) {}

  void resharded(const reshard_request& request, const node& blamed, std::size_t first) override;
  void lowered(node_id id, lowering_start start) override;

 private:
  void let_go(value_id id);

  partitioner& context_;
  id_vector<region_id, std::vector<value_id>> gathered_;
};

}  // namespace tessera::detail
