// Concatenations, and the rotations and periodic pads among them: the parts of one array travel together.
//
//   x = |0 1 2 3|4 5 6 7|     concatenate(x[7:8], x[0:7])  =  |7 0 1 2|3 4 5 6|     one permute of one element
//
// Parts come as halos, from their owners by an all-reduce, or from the gathered array, whichever is cheapest.

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>
#include <vector>

#include <tessera/spmd/detail/halo/halo_cost.hpp>
#include <tessera/spmd/detail/ops/lowerings.hpp>
#include <tessera/spmd/detail/ops/movement.hpp>

namespace tessera::detail {
namespace movement {

// Each part takes a round or two, so an array that is repeated more often is cheaper to gather.
constexpr std::size_t most_periodic_parts = 8;
// A part that is shorter than a tile by this much is not worth a buffer of the tile's size.
constexpr std::int64_t short_parts_per_tile = 4;

struct fetched_parts {
  local_list tiles;
  bool are_unplaced = false;  ///< Whether each is just its part, where that is needed, and not a tile of the result.
};

/// The parts of one operand along a split dimension, and the ways to bring them into tiles of `length`.
class operand_parts {
 public:
  operand_parts(partitioner& context, const node& at, value_id operand, placement_id split, int dim,
                std::int64_t length)
      : context_(context),
        at_(at),
        operand_(operand),
        split_(split),
        whole_(context.flat.placements.without_dim(split, dim)),
        along_(split_of(context.flat, operand, split, dim)),
        length_(length) {}

  /// A tile for each part. One exchange may give the same tile for all.
  /// Requires: there are parts, and none is empty.
  fetched_parts fetch(std::span<const segment> parts) {
    const double halos = price_of_halos(parts);
    const double owners = price_from_owners(parts);
    const double gathering =
        context_.choices.cost_of_tile(operand_, whole_) - context_.choices.cost_of_tile(operand_, split_);
    // A permute has no more to send than a gather of the same price, and leaves the tiles small.
    const bool gathers = gathering <= 0 || (gathering < halos && gathering <= owners);
    if (!gathers && halos <= owners) {
      if (parts.size() == 1 && is_short(parts[0])) return {{send_alone(parts[0])}, true};
      const term all = fetch_segments(context_.tile_of(operand_, split_), along_, parts, length_);
      return {local_list(static_cast<int>(parts.size()), all)};
    }
    fetched_parts unplaced{.are_unplaced = true};
    for (const segment& part : parts) unplaced.tiles.push_back(gathers ? gathered(part) : read(part));
    return unplaced;
  }

 private:
  /// Whether the part is a small piece of one tile.
  [[nodiscard]] bool is_short(const segment& part) const {
    return part.length <= length_ / short_parts_per_tile && (part.target_start % length_) + part.length <= length_;
  }

  /// To the device that needs it, as if tiles were as long as the part.
  [[nodiscard]] local_id send_alone(const segment& part) const {
    const segment alone{part.source_start, part.target_start / length_ * part.length, part.length};
    return fetch_segments(context_.tile_of(operand_, split_), along_, {&alone, 1}, part.length);
  }

  [[nodiscard]] double price_of(const tile_intervals& wanted) const {
    return halo_cost(context_.choices, context_.flat.type_of(operand_), split_, along_.dim, wanted);
  }

  [[nodiscard]] double price_of_segments(std::span<const segment> parts) const {
    return segments_cost(context_.choices, context_.flat.type_of(operand_), split_, along_.dim, parts, length_);
  }

  [[nodiscard]] double price_of_halos(std::span<const segment> parts) const {
    const auto is_piece = [&](const segment& part) { return part.length <= length_; };
    // Pieces in another order, as in a permutation of blocks, may each come from anywhere.
    if (parts.size() > 2 && std::ranges::all_of(parts, is_piece) && along_.size > 2 * length_)
      return price_of_segments(parts);
    if (ceil_div(along_.size, along_.tile_count()) == length_) {
      // All tiles are shifted alike, so no part needs more than a tile's worth.
      double highest = 0;
      for (const segment& part : parts) {
        const std::int64_t shift = std::min({std::abs(part.source_start - part.target_start), part.length, length_});
        highest = std::max(highest, price_of({shift, length_, length_}));
      }
      return highest;
    }
    // The edges of a periodic pad close the ring, mostly in rounds that the array itself takes.
    if (parts.size() > 1 && parts.size() <= most_periodic_parts &&
        std::ranges::count(parts, along_.size, &segment::length) > 0) {
      return price_of_segments(parts);
    }
    double sum = 0;
    for (const segment& part : parts) {
      const auto spanned = static_cast<int>(ceil_div((part.target_start % length_) + part.length, length_));
      // A part that starts in a later tile is priced as if it started in the first, and were not there already.
      const std::int64_t first = part.target_start < length_ ? part.source_start - part.target_start : along_.size - 1;
      sum += price_of({first, length_, std::min(length_, part.length), spanned});
    }
    return sum;
  }

  [[nodiscard]] type_id type_of(const segment& part) const {
    shape type = context_.flat.type_of(operand_);
    type.sizes[along_.dim] = part.length;
    return context_.flat.types.intern(type);
  }

  [[nodiscard]] placement_id with_owners() const { return from_owners(context_.flat, split_, along_.dim); }

  [[nodiscard]] double price_from_owners(std::span<const segment> parts) const {
    double sum = 0;
    for (const segment& part : parts) sum += context_.choices.cost_of_reshard(type_of(part), with_owners(), whole_);
    return sum;
  }

  [[nodiscard]] local_id read(const segment& part) const {
    const term owned = read_from_owners(context_.tile_of(operand_, split_), along_,
                                        {part.source_start, part.source_start + part.length});
    return reshard_tile(context_, at_, type_of(part), {owned, with_owners(), by_owner}, whole_);
  }

  [[nodiscard]] local_id gathered(const segment& part) const {
    return slice(context_.tile_of(operand_, whole_), along_.dim, {part.source_start, part.source_start + part.length});
  }

  partitioner& context_;
  const node& at_;
  value_id operand_;
  placement_id split_;
  placement_id whole_;
  split_dim along_;
  std::int64_t length_;
};

/// Merges tiles that each have one range of the result right.
class tile_merger {
 public:
  tile_merger(program_writer& writer, shape type, int dim, ordered_axes axes)
      : writer_(writer), type_(std::move(type)), dim_(dim), axes_(axes) {}

  /// To put a part in its place takes a pass over the tile, so unplaced neighbours are joined first, up to a tile's
  /// length.
  void include(local_id part, const segment& range, bool is_unplaced) {
    const bool adjoins = run_.target_start + run_.length == range.target_start;
    if (!is_unplaced || !adjoins || run_.length + range.length > type_[dim_]) place_run();
    if (!is_unplaced) return merge(part, range);
    if (waiting_.empty()) run_ = {0, range.target_start, 0};
    run_.length += range.length;
    waiting_.push_back(part);
  }

  [[nodiscard]] local_id finish() {
    place_run();
    return merged_ ? *merged_ : writer_.zeros(type_.type, type_.sizes).id;
  }

 private:
  void place_run() {
    if (waiting_.empty()) return;
    const term all = concatenate(writer_, waiting_, dim_);
    waiting_.clear();
    merge(local_interval(all, dim_, axes_, {-run_.target_start, type_[dim_], type_[dim_]}), run_);
  }

  void merge(local_id part, const segment& range) {
    if (merged_ && merged_ != part) {
      const term inside = interval_mask(writer_, type_.sizes, dim_, axes_, {0, type_[dim_], type_[dim_]},
                                        range.target_start, range.target_start + range.length);
      part = select(inside, part, *merged_);
    }
    merged_ = part;
  }

  program_writer& writer_;
  shape type_;
  int dim_;
  ordered_axes axes_;
  std::optional<local_id> merged_;
  local_list waiting_;
  segment run_;  // Where those that wait belong.
};

/// Applies to a whole tile the elementwise ops that the source applied to the part.
inline local_id mapped(partitioner& context, const joined_part& part, local_id elements) {
  const graph& flat = context.flat;
  small_vector<value_id, 4> chain;
  for (value_id id = part.given; chain.size() < part.mapping_ops; id = flat.operands(flat.producer_of(id))[0]) {
    if (flat.producer_of(id).kind == node_kind::op) chain.push_back(id);
  }
  for (int link = chain.size(); link-- > 0;) {
    const shape type = array_shape(flat.type_of(chain[link]).type, context.writer.shape_of(elements).sizes);
    elements = context.writer.restate(flat.producer_of(chain[link]).source, {&elements, 1}, type);
  }
  return elements;
}

inline term join_unsplit(term source, const shape& type, int dim, std::span<const segment> segments) {
  local_list parts;
  std::int64_t reached = 0;
  const auto fill_up_to = [&](std::int64_t end) {
    if (end > reached) parts.push_back(source.writer->zeros(type.type, source.sizes_with(dim, end - reached)));
  };
  for (const auto [source_start, target_start, length] : segments) {
    fill_up_to(target_start);
    parts.push_back(slice(source, dim, {source_start, source_start + length}));
    reached = target_start + length;
  }
  fill_up_to(type[dim]);
  return concatenate(*source.writer, parts, dim);
}

local_id join_segments(partitioner& context, const node& at, value_id operand, placement_id where, int dim,
                       std::span<const segment> segments, std::int64_t size) {
  const graph& flat = context.flat;
  shape type = array_shape(flat.type_of(operand).type, flat.type_of(operand).sizes);
  type.sizes[dim] = size;
  type.sizes = tile_sizes(flat.placements[where], type.sizes);
  std::vector<segment> parts(segments.begin(), segments.end());
  std::erase_if(parts, [](const segment& part) { return part.length == 0; });

  tile_merger result(context.writer, type, dim, flat.placements.axes(where, dim));
  if (parts.empty() || type.element_count() == 0) return result.finish();
  if (flat.placements[where].axes(dim).empty()) return join_unsplit(context.tile_of(operand, where), type, dim, parts);
  const auto [tiles, are_unplaced] = operand_parts(context, at, operand, where, dim, type[dim]).fetch(parts);
  for (int index = 0; index < tiles.size(); ++index) result.include(tiles[index], parts[index], are_unplaced);
  return result.finish();
}

bool rotates_split_dim(const graph& flat, const node& at) {
  const auto* const joins = flat.attributes_of<concatenate_op>(at);
  if (at.kind != node_kind::op || joins == nullptr || at.operand_count != 2) return false;
  const int dim = joins->dimensions[0];
  const std::span<const value_id> operands = flat.operands(at);
  const std::span<const joined_part> parts = at.segments.in(flat.segment_pool);
  const auto is_split = [&](value_id id) { return flat.placements[flat.values[id].where].tile_count(dim) > 1; };
  return operands[0] == operands[1] && is_rotation(parts, flat.type_of(operands[0])[dim]) &&
         parts[0].mapping_ops + parts[1].mapping_ops == 0 && std::ranges::all_of(flat.tensors(at), is_split);
}

}  // namespace movement

void lower_concatenate(partitioner& context, const node& at) {
  const graph& flat = context.flat;
  program_writer& writer = context.writer;
  const strategy chosen = movement::choose_exchanges(context.choices, at);
  const int dim = flat.op_of(at).as<concatenate_op>().dimensions[0];
  const placement_id split = chosen.places.back();
  const hlo::shape_id result_id = context.tile_shape(flat.values[flat.results(at)[0]].type, split);
  const std::span<const value_id> operands = flat.operands(at);
  const std::span<const joined_part> parts = at.segments.in(flat.segment_pool);
  if (flat.placements[split].axes(dim).empty()) {
    local_list tiles = operand_tiles(context, at, chosen);
    for (int index = 0; index < tiles.size(); ++index) {
      const joined_part& part = parts[index];
      tiles[index] = movement::mapped(
          context, part, slice(writer[tiles[index]], dim, {part.source_start, part.source_start + part.length}));
    }
    return define_results(context, at, chosen, writer.restate(at.source, tiles, result_id));
  }

  const shape& type = writer.output()[result_id];
  movement::tile_merger result(writer, type, dim, flat.placements.axes(split, dim));
  std::unordered_map<value_id, std::vector<joined_part>> parts_of;
  for (std::size_t index = 0; index < operands.size() && type.element_count() > 0; ++index) {
    if (parts[index].length > 0) parts_of[operands[index]].push_back(parts[index]);
  }
  for (const value_id operand : operands) {
    const std::vector<joined_part> own = std::exchange(parts_of[operand], {});
    if (own.empty()) continue;
    const auto [placed, are_unplaced] = movement::operand_parts(context, at, operand, split, dim, type[dim])
                                            .fetch(std::vector<segment>(own.begin(), own.end()));
    for (const bool is_mapped : {false, true}) {  // Plain parts that came in one tile need no select between them.
      for (int index = 0; index < placed.size(); ++index) {
        if ((own[index].mapping_ops > 0) != is_mapped) continue;
        result.include(movement::mapped(context, own[index], placed[index]), own[index], are_unplaced);
      }
    }
  }
  define_results(context, at, chosen, result.finish());
}

}  // namespace tessera::detail
