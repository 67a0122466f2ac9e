// Puts together each device's slice of a padded all-gather from the pieces that it holds.
//
// The pieces travel in rounds of one collective-permute, and each is written into a buffer of padding that is the
// slice with a margin on both sides. A round's messages have one size, so a short piece comes with its neighbours in
// the source. Those lie outside the slice, and so land in the margins, as does what a device receives in vain.
//
//   blocks of 4, slices of 6:   device 0 writes [its own 4] [2 of device 1] and then cuts the margins off
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <tessera/ir/term.hpp>
#include <tessera/match/detail/rewrite_recipe.hpp>

namespace tessera::match::detail {

struct piece_round {
  std::vector<device_pair> pairs;  ///< None for the pieces that stay on their device.
  std::vector<slice_piece> pieces;
  std::int64_t size = 0;
};

/// Each round waits for the one before and has tables with an entry for each device, so more cannot pay.
inline constexpr std::size_t max_piece_rounds = 256;

/// Whether the ends of each piece differ only in the digit `ids`.
inline bool all_move_along(std::span<const slice_piece> pieces, digit ids) {
  return std::ranges::all_of(pieces, [&](const slice_piece& piece) {
    return piece.target - piece.source == (ids.of(piece.target) - ids.of(piece.source)) * ids.stride;
  });
}

/// The first round has the pieces that do not travel.
/// Requires: all_move_along(pieces, ids).
inline result<std::vector<piece_round>> rounds_of(std::span<const slice_piece> pieces, digit ids) {
  std::vector<piece_round> rounds(1);
  std::map<std::pair<int, int>, std::size_t> round_of_pair;
  std::vector<std::set<std::size_t>> sends(static_cast<std::size_t>(ids.size));
  std::vector<std::set<std::size_t>> receives = sends;
  for (const slice_piece& piece : pieces) {
    const device_pair pair{ids.of(piece.source), ids.of(piece.target)};
    const auto [entry, is_new] = round_of_pair.try_emplace({pair.source, pair.target}, 0);
    std::size_t& round = entry->second;
    if (is_new && pair.source != pair.target) {
      for (round = 1; sends[pair.source].contains(round) || receives[pair.target].contains(round);) ++round;
      if (round > max_piece_rounds) return unsupported("the pieces need more than ", max_piece_rounds, " rounds");
      sends[pair.source].insert(round);
      receives[pair.target].insert(round);
      rounds.resize(std::max(rounds.size(), round + 1));
      rounds[round].pairs.push_back(pair);
    }
    rounds[round].pieces.push_back(piece);
    rounds[round].size = std::max(rounds[round].size, piece.size);
  }
  return rounds;
}

class slice_assembler {
 public:
  slice_assembler(const shape& input, const shape& part, int dim, device_counts counts)
      : made_(input), part_(part), dim_(dim), counts_(counts) {
    const bool is_long = part[dim] + (2 * input[dim]) > std::numeric_limits<std::int32_t>::max();
    index_type_ = is_long ? element_type::s64 : element_type::s32;
  }

  recipe assemble(std::span<const piece_round> rounds, group_mode mode, const op& padding) && {
    const std::int64_t margin = std::ranges::max_element(rounds, {}, &piece_round::size)->size;
    const recipe::value filler = made_.add(padding, {}, array_shape(part_.type));
    recipe::value buffer = made_.add(broadcast_op{}, {filler}, with_length(part_[dim_] + (2 * margin)));
    for (const piece_round& round : rounds) {
      if (round.size != 0) buffer = write_round(buffer, round, mode, margin);
    }
    std::vector<slice_dim> box;
    for (const std::int64_t size : part_.sizes) box.push_back({0, size});
    box[dim_] = {margin, margin + part_[dim_]};
    made_.lay_out(made_.slice(buffer, std::move(box)), part_);
    return std::move(made_);
  }

 private:
  recipe::value write_round(recipe::value buffer, const piece_round& round, group_mode mode, std::int64_t margin) {
    const std::int64_t block = made_.shape_of(recipe::input)[dim_];
    std::vector<std::int64_t> reads(static_cast<std::size_t>(counts_.total()));
    std::vector<std::int64_t> writes = reads;
    for (const slice_piece& piece : round.pieces) {
      reads[piece.source] = std::min(piece.source_start, block - round.size);
      writes[piece.target] = margin + piece.target_start - (piece.source_start - reads[piece.source]);
    }
    const shape sent = with_length(round.size);
    recipe::value message = recipe::input;
    if (round.size != block) message = made_.add(dynamic_slice_op{sent.sizes}, with_starts({message}, reads), sent);
    if (!round.pairs.empty()) {
      const collective_permute_op permute{channel_for(mode), *device_pairs::from_list(round.pairs)};
      message = made_.add(permute, {message}, sent);
    }
    std::vector<recipe::value> operands = with_starts({buffer, message}, writes);
    return made_.add(opcode::dynamic_update_slice, std::move(operands), made_.shape_of(buffer));
  }

  [[nodiscard]] shape with_length(std::int64_t length) const {
    extents sizes = part_.sizes;
    sizes[dim_] = length;
    return made_.resized(recipe::input, sizes);
  }

  /// Appends the starts that are each device's entry of `table` along the dimension, and 0 along the others.
  std::vector<recipe::value> with_starts(std::vector<recipe::value> operands, std::span<const std::int64_t> table) {
    const auto all = terms::make(made_, integer_constant(index_type_, table), {}, index_type_, {std::ssize(table)});
    const recipe::value start = terms::lookup(all, device());
    if (!zero_ && part_.rank() > 1) zero_ = made_.add(scalar_constant(index_type_, 0), {}, array_shape(index_type_));
    for (int dim = 0; dim < part_.rank(); ++dim) operands.push_back(dim == dim_ ? start : zero_.value_or(start));
    return operands;
  }

  recipe::value device() {
    if (device_) return *device_;
    const auto id = [&](opcode code) { return terms::make(made_, code, {}, element_type::u32); };
    auto number = id(counts_.replicas > 1 ? opcode::replica_id : opcode::partition_id);
    if (counts_.replicas > 1 && counts_.partitions > 1) {
      const auto first = number * counts_.partitions;
      number = first + id(opcode::partition_id);
    }
    return device_.emplace(number.id);
  }

  recipe made_;
  shape part_;
  int dim_;
  device_counts counts_;
  element_type index_type_;
  std::optional<recipe::value> device_;
  std::optional<recipe::value> zero_;
};

inline result<recipe> padded_gather_recipe(const shape& input, std::span<const slice_piece> pieces, int dim,
                                           const op& padding, const shape& part, device_counts counts) {
  for (const group_mode mode : {group_mode::across_partitions, group_mode::across_replicas}) {
    const digit ids = ids_of(mode, counts).axis;
    if (!all_move_along(pieces, ids)) continue;
    TESSERA_TRY_ASSIGN(const std::vector<piece_round> rounds, rounds_of(pieces, ids));
    return slice_assembler(input, part, dim, counts).assemble(rounds, mode, padding);
  }
  return unsupported("no collective-permute can move the pieces: it stays within a replica, or within a partition");
}

}  // namespace tessera::match::detail
