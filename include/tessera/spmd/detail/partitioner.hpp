// Turns a propagated graph into the per-device program, one node at a time.
//
// A value is not forced into its propagated placement. It keeps the tile that its op gave, perhaps unreduced, and
// each user asks for the placement that it needs. The value remembers every tile made of it, and the next one is
// resharded from the cheapest. Constants and broadcasts have no tile until one is asked for.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <tessera/spmd/detail/graph.hpp>
#include <tessera/spmd/detail/program_writer.hpp>
#include <tessera/spmd/detail/strategy.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {

class partitioner {
 public:
  using tile = hlo::instruction_id;
  using tiles = small_vector<tile, 4>;

  partitioner(graph& flat, const spmd_options& options, hlo::module& output);

  result<void> run();

 private:
  /// One placement in which a value exists.
  struct version {
    tile instruction{};
    placement_id where{};
    opcode combiner = opcode::add;          // What finishes it, if it is unreduced.
    std::optional<std::uint32_t> previous;  // The value's next older version.
  };

  struct value_state {
    std::optional<std::uint32_t> first;  // As its op gave it.
    std::optional<std::uint32_t> latest;
  };

  void lower_tuple_constant(const node& at);

  // tiles.ipp: the tiles of values.

  /// The value's tile under `wanted`. A failure is kept in `failure_`, and some other tile returned.
  tile tile_of(value_id id, placement_id wanted);
  [[nodiscard]] double cost_of_tile(value_id id, placement_id wanted);

  /// Records what a node computed, and enforces the value's annotation.
  void define(value_id id, tile instruction, placement_id where, opcode combiner = opcode::add);
  void add_version(value_id id, tile instruction, placement_id where, opcode combiner = opcode::add);
  [[nodiscard]] const version* find_version(value_id id, placement_id where) const noexcept;
  [[nodiscard]] bool is_made_on_demand(value_id id) const noexcept;
  tile make_on_demand(value_id id, placement_id wanted);
  tile reshard(value_id id, version from, placement_id wanted);
  hlo::shape_id tile_shape(type_id type, placement_id where);

  // lower_by_rule.ipp: ops that run on their own tiles.

  void lower_by_rule(const node& at);
  [[nodiscard]] strategy choose_strategy(const node& at);
  [[nodiscard]] std::optional<strategy> keep_unreduced(const node& at);
  [[nodiscard]] bool starts_from_identity(const node& reduce, opcode combiner) const;
  tile run_on_tiles(const node& at, const strategy& chosen);
  void guard_partial_results(const node& at, const strategy& chosen, tiles& operands);

  /// The tile with `filler` in place of the padding along `dim`.
  tile mask_padding(tile padded, std::int64_t size, int dim, axis_span axes, tile filler);

  /// For each element of a tile of `sizes`, its index along `dim` in the whole array.
  tile global_index(const extents& sizes, int dim, axis_span axes);

  // boundary.ipp: parameters, results and the header.

  void lower_parameter(const node& at);
  void lower_outputs();
  void write_header();
  void annotate(tile instruction, std::span<const placement_id> leaves);

  graph& graph_;
  const spmd_options& options_;
  program_writer writer_;
  strategist strategist_;
  id_vector<value_id, value_state> states_;
  std::vector<version> versions_;
  memo<hlo::shape_id> tile_shapes_;
  std::optional<error> failure_;
};

}  // namespace tessera::detail
