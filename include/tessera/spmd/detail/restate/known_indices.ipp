#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include <tessera/hlo/combiner.hpp>
#include <tessera/ir/detail/index_roles.hpp>
#include <tessera/ir/work.hpp>
#include <tessera/spmd/detail/restate/index_tables.hpp>
#include <tessera/spmd/detail/restate/known_indices.hpp>
#include <tessera/spmd/detail/restate/known_values.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::detail {
namespace known_indices_impl {

// Writing at known indices takes a pass over the whole tile. An update that is shorter than a tile by this much is
// better gathered, and written in place by its owner.
constexpr std::int64_t short_updates_per_tile = 8;

inline int tiles_along(const graph& flat, value_id id, int dim) {
  return flat.placements[flat.values[id].where].tile_count(dim);
}

/// Of the array that the op indexes. An update of a constant has only its result to go by.
inline int indexed_tiles(const graph& flat, const node& at, int dim) {
  const int of_result = updates_in_place(at.code) ? tiles_along(flat, flat.results(at)[0], dim) : 1;
  return std::max(tiles_along(flat, flat.operands(at)[0], dim), of_result);
}

inline bool is_long(std::int64_t length, std::int64_t size, int tiles) noexcept {
  return length == size || length > std::max<std::int64_t>(1, ceil_div(size, tiles) / short_updates_per_tile);
}

/// Indices that are known.
struct index_list {
  std::optional<progression> regular;
  std::vector<std::int64_t> table;  ///< Unless they are regular.

  static index_list of(std::vector<std::int64_t> indices) {
    const std::optional<progression> found = progression_of(indices);
    return found ? index_list{found} : index_list{.table = std::move(indices)};
  }

  [[nodiscard]] std::int64_t size() const noexcept { return regular ? regular->count : std::ssize(table); }

  [[nodiscard]] bool is_identity(std::int64_t length) const noexcept { return regular == progression{0, 1, length}; }

  [[nodiscard]] bool is_within(std::int64_t most) const {
    const auto fits = [&](std::int64_t index) { return index >= 0 && index <= most; };
    return regular ? fits(regular->start) && fits(regular->last()) : std::ranges::all_of(table, fits);
  }

  /// Nothing if that would take too long a table.
  [[nodiscard]] std::optional<index_list> clamped(std::int64_t most) const {
    if (is_within(most)) return *this;
    if (size() > max_known_elements) return std::nullopt;
    std::vector<std::int64_t> indices;
    indices.reserve(static_cast<std::size_t>(size()));
    for (std::int64_t at = 0; at < size(); ++at)
      indices.push_back(
          std::clamp<std::int64_t>(regular ? regular->start + (regular->stride * at) : table[at], 0, most));
    return of(std::move(indices));
  }
};

/// How a gather or a scatter goes along one dimension of its operand.
struct operand_dim_role {
  std::int64_t window = 1;
  std::optional<int> of_slices;  ///< The dimension of the slices that runs along it: within a window, or as a batch.
  bool is_batching = false;
  std::optional<draft_term> starts;  ///< One for each slice, if the indices name it.
  std::optional<index_list> known;   ///< Those starts, if they are known and differ along one batch dimension at most.
  std::optional<int> known_along;    ///< That dimension, of the slices.
  int tiles = 1;
  bool splits_slices = false;  ///< Whether they are split along that dimension, or else along the window.
};

/// A gather or a scatter, taken apart by the dimensions of its operand. The slices have no windows of size 1.
class indexing {
 public:
  indexing(graph_editor& edits, const node& at, const index_roles& roles, value_id slices)
      : edits_(edits), flat_(edits.flat), at_(at), given_(roles), slices_(slices) {}

  std::vector<operand_dim_role> dims;
  dim_list batch;  ///< The dimensions of the slices that number them.
  extents sizes;   ///< Of the slices.

  /// Returns whether some starts are known along a dimension that is split.
  bool read(known_values& known) {
    const value_id indices = flat_.operands(at_)[1];
    const shape& all = flat_.type_of(slices_);
    dim_list renumbered;
    for (int dim = 0; dim < all.rank(); ++dim) {
      renumbered.push_back(sizes.size());
      if (!given_.window.contains(dim)) batch.push_back(sizes.size());
      if (!given_.window.contains(dim) || all[dim] > 1) sizes.push_back(all[dim]);
    }
    for (int dim = 0; const std::int64_t window : given_.slice_sizes_of(all.sizes)) {
      dims.push_back({.window = window, .tiles = indexed_tiles(flat_, at_, dim)});
      if (window > 1) {
        dims.back().of_slices = renumbered[*given_.window_dim(dim)];
        dims.back().splits_slices = tiles_along(flat_, slices_, *given_.window_dim(dim)) > 1;
      }
      ++dim;
    }
    const small_vector<batch_dim, 4> batches = given_.batch_dims(all.rank());
    for (const batch_dim each : batches) {
      if (each.of_operand) pair(dims[*each.of_operand], renumbered[each.of_slices]);
    }

    bool matters = false;
    for (int part = 0; part < given_.indexed.size(); ++part) {
      operand_dim_role& role = dims[given_.indexed[part]];
      const std::optional<known_array> starts = known.of_part(indices, given_.vector_dim, part);
      const auto varies = [](std::int64_t size) { return size > 1; };
      if (!starts || std::ranges::count_if(starts->sizes, varies) > 1) continue;
      role.known = starts->step != 0
                       ? index_list{progression{starts->elements[0], starts->step, product(starts->sizes)}}
                       : index_list::of(starts->elements);
      matters = matters || role.tiles > 1;
      if (role.known->size() == 1) continue;
      const auto along = static_cast<int>(std::ranges::find_if(starts->sizes, varies) - starts->sizes.begin());
      role.known_along = batch[along];
      role.splits_slices = tiles_along(flat_, slices_, batches[along].of_slices) > 1;
      matters = matters || role.splits_slices;
    }
    for (int part = 0; matters && part < given_.indexed.size(); ++part) {
      const auto [array, index] = source_of_part(flat_, indices, given_.vector_dim, part);
      draft_term starts = edits_.take(array);
      if (given_.vector_dim < starts.rank()) starts = slice(starts, given_.vector_dim, {index, index + 1});
      dims[given_.indexed[part]].starts = reshape(starts, given_.batch_sizes(flat_.type_of(indices).sizes));
    }
    return matters;
  }

  /// Those with known starts. Split ones come first, since only one can pair with each batch dimension.
  [[nodiscard]] dim_list known_dims() const {
    dim_list found;
    for (const bool is_split : {true, false}) {
      for (int dim = 0; dim < std::ssize(dims); ++dim) {
        if (dims[dim].known && (dims[dim].tiles > 1) == is_split) found.push_back(dim);
      }
    }
    return found;
  }

  [[nodiscard]] bool is_paired(int of_slices) const {
    return std::ranges::count(dims, std::optional(of_slices), &operand_dim_role::of_slices) > 0;
  }

  [[nodiscard]] bool may_pair(const operand_dim_role& role) const {
    return role.window == 1 && !is_paired(*role.known_along);
  }

  static void pair(operand_dim_role& role, int of_slices) {
    role.of_slices = of_slices;
    role.is_batching = true;
    role.starts.reset();
  }

  [[nodiscard]] int start_count() const {
    return static_cast<int>(
        std::ranges::count_if(dims, [](const operand_dim_role& role) { return role.starts.has_value(); }));
  }

  /// What is left, as a gather's attributes and its indices.
  [[nodiscard]] std::pair<gather_op, draft_term> rest() const {
    gather_op gather{.index_vector_dim = batch.size()};
    small_vector<draft_id, 4> columns;
    for (int dim = 0; dim < std::ssize(dims); ++dim) {
      const operand_dim_role& role = dims[dim];
      gather.slice_sizes.push_back(role.window);
      if (role.is_batching) {
        gather.operand_batching_dims.push_back(dim);
        gather.start_indices_batching_dims.push_back(batch.index_of(*role.of_slices));
      } else if (role.of_slices) {
        gather.offset_dims.push_back(*role.of_slices);
      } else {
        gather.collapsed_slice_dims.push_back(dim);
      }
      if (!role.starts) continue;
      gather.start_index_map.push_back(dim);
      extents column = role.starts->sizes();
      column.push_back(1);
      columns.push_back(reshape(*role.starts, column));
    }
    return {gather, concatenate(edits_, columns, batch.size())};
  }

  /// The dimensions of the slices that run along the operand's, in the order of those.
  [[nodiscard]] dim_list shared_dims() const {
    dim_list found;
    for (const operand_dim_role& role : dims) {
      if (role.of_slices) found.push_back(*role.of_slices);
    }
    return found;
  }

 private:
  graph_editor& edits_;
  const graph& flat_;
  const node& at_;
  index_roles given_;
  value_id slices_;
};

/// The slices of a gather that has no starts left.
inline draft_term without_indices(const indexing& gather, draft_term array) {
  extents kept;
  for (int dim = 0; dim < std::ssize(gather.dims); ++dim) {
    const operand_dim_role& role = gather.dims[dim];
    if (!role.is_batching) array = slice(array, dim, {0, role.window});
    if (role.of_slices) kept.push_back(array.sizes()[dim]);
  }
  dim_list shared = gather.shared_dims();
  dim_list order(shared.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int dim) { return shared[dim]; });
  std::ranges::sort(shared);
  array = transpose(reshape(array, kept), order);
  return array.rank() == gather.sizes.size() ? array : broadcast(array, shared, gather.sizes);
}

inline void restate_gather(graph_editor& edits, known_values& known, const node& at) {
  const value_id result = edits.flat.results(at)[0];
  indexing gather(edits, at, roles_of(edits.flat.op_of(at).as<gather_op>()), result);
  if (!gather.read(known)) return;

  draft_term array = edits.take(edits.flat.operands(at)[0]);
  const int given_starts = gather.start_count();
  std::int64_t lookup_elements = product(gather.sizes);
  for (const operand_dim_role& role : gather.dims) {
    if (role.starts) lookup_elements = checked_multiply(lookup_elements, role.tiles).value_or(INT64_MAX);
  }
  for (const int dim : gather.known_dims()) {
    operand_dim_role& role = gather.dims[dim];
    const std::int64_t size = array.sizes()[dim];
    const std::optional<index_list> starts = role.known->clamped(size - role.window);
    if (!starts || (role.known_along && !gather.may_pair(role))) continue;
    // Moving rows from which only a few elements are picked is dearer than a lookup on every device.
    const std::int64_t taken_rows = role.known_along ? starts->size() : role.window;
    const bool moves_rows = role.tiles > 1 && !starts->is_identity(size);
    if (moves_rows && product(array.sizes_with(dim, 1)) > lookup_elements / taken_rows) continue;
    if (!role.known_along) {
      array = read_at(array, dim, {starts->regular->start, 1, role.window});
      role.starts.reset();
    } else if (const std::optional<draft_term> taken = starts->regular
                                                           ? read_at(array, dim, *starts->regular)
                                                           : read_at(array, dim, starts->table, role.tiles)) {
      array = *taken;
      indexing::pair(role, *role.known_along);
    }
  }
  if (gather.start_count() == given_starts) return;
  if (gather.start_count() == 0) return edits.redefine(result, without_indices(gather, array));
  const auto [attributes, indices] = gather.rest();
  edits.redefine(result,
                 edits.restate(std::array{array.id, indices.id}, array_shape(array.type(), gather.sizes), attributes));
}

class scatter_restater {
 public:
  scatter_restater(graph_editor& edits, const node& at)
      : edits_(edits),
        flat_(edits.flat),
        at_(at),
        whole_(flat_.type_of(flat_.operands(at)[0]).sizes),
        scatter_(edits, at, roles_of(flat_.op_of(at).as<scatter_op>()), flat_.operands(at)[2]) {}

  void run(known_values& known) {
    if (!scatter_.read(known)) return;
    const hlo::computation_id reducer = flat_.source.callees(at_.source)[0];
    const std::optional<opcode> combiner = hlo::combiner_of(flat_.source, reducer);
    const bool overwrites =
        hlo::without_markers(flat_.source, flat_.source.root(reducer)) == flat_.source.parameters(reducer)[1];
    updates_ = reshape(edits_.take(flat_.operands(at_)[2]), scatter_.sizes);

    const int given_starts = scatter_.start_count();
    for (const int dim : scatter_.known_dims()) {
      // Without any start it is an elementwise op, which takes one update for each element and a reducer that is known.
      if (scatter_.start_count() > 1 || ((combiner || overwrites) && has_no_repeats(dim))) line_up(dim);
    }
    if (scatter_.start_count() == given_starts) return;

    const draft_term array = edits_.take(flat_.operands(at_)[0]);
    draft_term written = scatter_.start_count() > 0 ? scattered_into(array) : dense();
    if (scatter_.start_count() == 0 && !overwrites) written = apply(*combiner, array, written);
    edits_.redefine(flat_.results(at_)[0], inside_ ? select(*inside_, written, array) : written);
  }

 private:
  /// Whether every slice would have a place of its own, once `dim` is lined up.
  [[nodiscard]] bool has_no_repeats(int dim) const {
    return std::ranges::all_of(scatter_.batch, [&](int each) {
      return scatter_.sizes[each] == 1 || scatter_.is_paired(each) || scatter_.dims[dim].known_along == each;
    });
  }

  /// Gives the updates the operand's length along `dim`, if their starts there allow it.
  void line_up(int dim) {
    operand_dim_role& role = scatter_.dims[dim];
    const std::int64_t size = whole_[dim];
    const std::optional<progression> regular = role.known->regular;
    // A slice that does not fit is dropped, which only the scatter itself does.
    if (!role.known->is_within(size - role.window)) return;
    // Updates that every device has are written where they belong without more ado.
    if (!role.splits_slices && !role.known->is_identity(size) && (role.known_along || role.window < size)) return;
    // Nor may they outgrow the operand.
    const std::optional<int> along = role.known_along ? role.known_along : role.of_slices;
    const std::int64_t length = along ? scatter_.sizes[*along] : 1;
    if (length < size && product(scatter_.sizes) / length > product(whole_) / size) return;
    if (!role.known_along) {
      if (!is_long(role.window, size, role.tiles)) return;
      role.starts.reset();
      return widen(dim, regular->start);
    }
    if (!scatter_.may_pair(role)) return;
    if (regular && is_long(regular->count, size, role.tiles) && (role.tiles > 1 || regular->count == size)) {
      inside_ = marked_at(edits_, whole_, dim, *regular, inside_);
      move_batch(role,
                 [&](draft_term array, int batch) { return std::optional(written_at(array, batch, *regular, size)); });
    } else if (std::ssize(role.known->table) == size) {
      std::vector<std::int64_t> inverse(role.known->table.size(), -1);
      for (std::int64_t at = 0; const std::int64_t index : role.known->table) inverse[index] = at++;
      if (std::ranges::count(inverse, -1) == 0)
        move_batch(role, [&](draft_term array, int batch) { return read_at(array, batch, inverse, role.tiles); });
    }
  }

  /// Moves the updates and their other starts along a batch dimension, which then pairs with the operand's.
  template <class Move>
  void move_batch(operand_dim_role& role, Move move) {
    const int along = *role.known_along;
    const std::optional<draft_term> moved = move(updates_, along);
    if (!moved) return;
    updates_ = *moved;
    scatter_.sizes = updates_.sizes();
    indexing::pair(role, along);
    for (operand_dim_role& other : scatter_.dims) {
      if (other.starts) other.starts = *move(*other.starts, scatter_.batch.index_of(along));
    }
  }

  /// Makes a window that starts at `start` as long as the operand.
  /// Requires: the slices have a dimension for it, or the operand's has size 1.
  void widen(int dim, std::int64_t start) {
    operand_dim_role& role = scatter_.dims[dim];
    const progression window{start, 1, std::exchange(role.window, whole_[dim])};
    if (role.of_slices) updates_ = written_at(updates_, *role.of_slices, window, whole_[dim]);
    scatter_.sizes = updates_.sizes();
    inside_ = marked_at(edits_, whole_, dim, window, inside_);
  }

  draft_term scattered_into(draft_term array) {
    const auto [left, indices] = scatter_.rest();
    const scatter_op attributes{left.offset_dims,           left.collapsed_slice_dims,        left.start_index_map,
                                left.operand_batching_dims, left.start_indices_batching_dims, left.index_vector_dim};
    return edits_.restate(std::array{array.id, indices.id, updates_.id}, array.shape(), attributes);
  }

  /// The updates as an array of the operand's sizes.
  draft_term dense() {
    dim_list order = scatter_.shared_dims();
    for (int dim = 0; dim < updates_.rank(); ++dim) {
      if (!order.contains(dim)) order.push_back(dim);  // It has size 1.
    }
    extents windows;
    for (const operand_dim_role& role : scatter_.dims)
      windows.push_back(role.is_batching ? whole_[windows.size()] : role.window);
    draft_term all = reshape(transpose(updates_, order), windows);
    for (int dim = 0; dim < whole_.size(); ++dim) {
      all = written_at(all, dim, {0, 1, windows[dim]}, whole_[dim]);
      inside_ = marked_at(edits_, whole_, dim, {0, 1, windows[dim]}, inside_);
    }
    return all;
  }

  graph_editor& edits_;
  const graph& flat_;
  const node& at_;
  extents whole_;
  indexing scatter_;
  draft_term updates_;
  std::optional<draft_term> inside_;  // The elements that the updates reach, unless those are all.
};

/// A dynamic-slice or a dynamic-update-slice.
inline void restate_box(graph_editor& edits, known_values& known, const node& at) {
  const graph& flat = edits.flat;
  const std::span<const value_id> operands = flat.operands(at);
  const value_id result = flat.results(at)[0];
  const bool reads = at.code == opcode::dynamic_slice;
  const extents& whole = flat.type_of(operands[0]).sizes;
  const extents& box = flat.type_of(reads ? result : operands[1]).sizes;
  const int first_start = reads ? 1 : 2;

  small_vector<draft_id, 8> given;
  std::optional<draft_term> inside;
  for (int dim = 0; dim < whole.size(); ++dim) {
    const int tiles = indexed_tiles(flat, at, dim);
    // An update within one tile's length is written in place.
    if (tiles == 1 || box[dim] == whole[dim] || box[dim] <= (reads ? 1 : ceil_div(whole[dim], tiles))) continue;
    const known_array* const found = known.of(operands[first_start + dim]);
    if (found == nullptr) continue;
    for (int index = given.size(); index < std::ssize(operands); ++index) given.push_back(edits.take(operands[index]));
    const progression window{std::clamp<std::int64_t>(found->elements[0], 0, whole[dim] - box[dim]), 1, box[dim]};
    given[first_start + dim] = integer_like(edits[given[first_start + dim]], 0);
    if (reads) {
      given[0] = slice(edits[given[0]], dim, {window.start, window.start + window.count});
    } else {
      given[1] = written_at(edits[given[1]], dim, window, whole[dim]);
      inside = marked_at(edits, whole, dim, window, inside);
    }
  }
  if (given.empty()) return;
  draft_term made = edits[given[first_start - 1]];
  if (made.sizes() != flat.type_of(result).sizes) made = edits.restate(given, flat.type_of(result));
  edits.redefine(result, inside ? select(*inside, made, given[0]) : made);
}

}  // namespace known_indices_impl

void restate_known_indices(graph_editor& edits) {
  using namespace known_indices_impl;
  const graph& flat = edits.flat;
  known_values known(flat);
  for (const node_id id : flat.live_nodes) {
    const node& at = flat.nodes[id];
    if ((!reads_at_indices(at.code) && !updates_in_place(at.code)) || !edits.may_replace(at)) continue;
    const auto is_split = [&](value_id each) { return flat.placements[flat.values[each].where].min_rank() > 0; };
    if (std::ranges::none_of(flat.tensors(at), is_split)) continue;
    edits.work_for(id);
    if (takes_start_indices(at.code)) {
      restate_box(edits, known, at);
    } else if (reads_at_indices(at.code)) {
      restate_gather(edits, known, at);
    } else {
      scatter_restater(edits, at).run(known);
    }
  }
}

}  // namespace tessera::detail
