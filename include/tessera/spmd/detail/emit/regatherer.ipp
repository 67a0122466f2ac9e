#include <algorithm>

#include <tessera/spmd/detail/emit/regatherer.hpp>

namespace tessera::detail {

void regatherer::resharded(const reshard_request& request, const node& /*blamed*/, std::size_t /*first*/) {
  chooser& choices = context_.choices;
  if (request.array && choices.tile_bytes(request.type, request.to) > choices.tile_bytes(request.type, request.from))
    gathered_[context_.flat.producer_of(*request.array).region].push_back(*request.array);
}

void regatherer::lowered(node_id id, lowering_start /*start*/) {
  const graph& flat = context_.flat;
  const node& at = flat.nodes[id];
  if (!at.is_loop() && !(at.rule && flat.rule_of(at).is_compute_bound())) return;
  std::erase_if(gathered_[at.region], [&](value_id array) {
    const bool is_in_use = !at.is_loop() && std::ranges::count(flat.tensors(at), array) > 0;
    if (!is_in_use) let_go(array);
    return !is_in_use;
  });
}

void regatherer::let_go(value_id id) {
  const value& array = context_.flat.values[id];
  std::optional<version> own = context_.versions.first(id);
  // Partial results would have to be summed again, and a loop finds what it carries by its first version.
  if (!own || array.use_count < 2 || array.carried || !context_.flat.placements[own->where].unreduced_axes().empty())
    return;
  // A compiler would see that the second gather is the first, and keep that instead.
  own->instruction = context_.writer.make_calling(opcode::opt_barrier, {&own->instruction, 1},
                                                  context_.writer.shape_of(own->instruction), {});
  context_.versions.clear(id);
  context_.add_version(id, *own);
}

}  // namespace tessera::detail
