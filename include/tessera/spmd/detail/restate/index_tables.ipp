#include <algorithm>
#include <vector>

#include <tessera/spmd/detail/restate/index_tables.hpp>
#include <tessera/spmd/device_index.hpp>

namespace tessera::detail {
namespace index_tables_impl {

// A tile then takes a few rounds at most, unless the runs crowd together. The concatenation's lowering prices that.
constexpr std::int64_t runs_per_tile = 4;

inline draft_term reversed(draft_term array, int dim) {
  return array.writer->make(reverse_op{{dim}}, {array}, array.shape());
}

/// The same indices in rising order.
inline progression rising(progression indices) noexcept {
  if (indices.stride > 0) return indices;
  return {indices.last(), -indices.stride, indices.count};
}

inline std::optional<draft_term> as_repeats(draft_term array, int dim, std::span<const std::int64_t> indices) {
  const std::int64_t distinct = indices.back() - indices.front() + 1;
  if (distinct < 1 || std::ssize(indices) % distinct != 0) return std::nullopt;
  const std::int64_t times = std::ssize(indices) / distinct;
  for (std::int64_t at = 0; const std::int64_t index : indices) {
    if (index != indices.front() + (at++ / times)) return std::nullopt;
  }
  const draft_term each = slice(array, dim, {indices.front(), indices.back() + 1});
  return reshape(repeat(each, dim + 1, times), array.sizes_with(dim, std::ssize(indices)));
}

inline std::optional<draft_term> within_tiles(draft_term array, int dim, std::span<const std::int64_t> indices,
                                              int tiles) {
  const std::int64_t size = array.sizes()[dim];
  if (size % tiles != 0 || std::ssize(indices) % tiles != 0 || array.rank() == max_rank) return std::nullopt;
  const std::int64_t read = size / tiles;
  const std::int64_t given = std::ssize(indices) / tiles;
  std::vector<std::int64_t> local;
  for (const std::int64_t index : indices) {
    if (index / read != std::ssize(local) / given) return std::nullopt;
    local.push_back(index % read);
  }
  graph_editor& edits = *array.writer;
  const draft_term cut = reshape(array, with_dim_as(array.sizes(), dim, {tiles, read}));
  gather_op gather{.collapsed_slice_dims = {dim + 1},
                   .start_index_map = {dim + 1},
                   .operand_batching_dims = {dim},
                   .start_indices_batching_dims = {0},
                   .index_vector_dim = 2,
                   .slice_sizes = with_dim_as(array.sizes(), dim, {1, 1})};
  for (int each = 0; each < cut.rank(); ++each) {
    if (each != dim && each != dim + 1) gather.offset_dims.push_back(each);
  }
  const draft_term starts = reshape(edits.integers(index_type_for(read), local), {tiles, given, 1});
  const draft_term taken = edits.make(gather, {cut, starts}, array_shape(array.type(), cut.sizes_with(dim + 1, given)));
  return reshape(taken, array.sizes_with(dim, std::ssize(indices)));
}

inline std::optional<draft_term> as_runs(draft_term array, int dim, std::span<const std::int64_t> indices, int tiles) {
  std::vector<segment> runs;
  for (std::int64_t at = 0; const std::int64_t index : indices) {
    if (runs.empty() || index != runs.back().source_start + runs.back().length) runs.push_back({index, at, 0});
    if (std::ssize(runs) > runs_per_tile * tiles) return std::nullopt;
    ++runs.back().length;
    ++at;
  }
  return array.writer->join(array, dim, runs);
}

}  // namespace index_tables_impl

std::optional<progression> progression_of(std::span<const std::int64_t> indices) {
  const progression found{indices[0], indices.size() > 1 ? indices[1] - indices[0] : 1, std::ssize(indices)};
  const auto breaks = [&](std::int64_t a, std::int64_t b) { return b - a != found.stride; };
  return found.stride != 0 && std::ranges::adjacent_find(indices, breaks) == indices.end() ? std::optional(found)
                                                                                           : std::nullopt;
}

draft_term read_at(draft_term array, int dim, progression indices) {
  using namespace index_tables_impl;
  const progression up = rising(indices);
  const draft_term sliced = slice(array, dim, {up.start, up.last() + 1, up.stride});
  return indices.stride > 0 ? sliced : reversed(sliced, dim);
}

std::optional<draft_term> read_at(draft_term array, int dim, std::span<const std::int64_t> indices, int tiles) {
  using namespace index_tables_impl;
  if (const std::optional<progression> regular = progression_of(indices)) return read_at(array, dim, *regular);
  // Along a dimension that is whole, a gather is as good as anything.
  if (tiles == 1 || array.rank() == max_rank) return std::nullopt;
  std::optional<draft_term> found = as_repeats(array, dim, indices);
  if (!found) found = within_tiles(array, dim, indices, tiles);
  return found ? found : as_runs(array, dim, indices, tiles);
}

draft_term written_at(draft_term array, int dim, progression indices, std::int64_t size) {
  using namespace index_tables_impl;
  if (indices.stride < 0) array = reversed(array, dim);
  const progression up = rising(indices);
  if (up.count == size) return array;
  return pad(array, array.writer->zeros(array.type()), dim, {up.start, size - 1 - up.last(), up.stride - 1});
}

std::optional<draft_term> marked_at(graph_editor& edits, const extents& sizes, int dim, progression indices,
                                    std::optional<draft_term> also) {
  using namespace index_tables_impl;
  const progression up = rising(indices);
  if (up.count == sizes[dim]) return also;
  const draft_term index = edits.iota(index_type_for(sizes[dim]), {sizes[dim]}, 0) - up.start;
  const draft_term from_start = index >= 0;
  draft_term marked = from_start & (index <= up.last() - up.start);
  if (up.stride > 1) {
    const draft_term rest = index % up.stride;
    marked = marked & equal(rest, integer_like(index, 0));
  }
  if (sizes.size() > 1) marked = broadcast(marked, {dim}, sizes);
  return also ? *also & marked : marked;
}

}  // namespace tessera::detail
