// The part of reading a foreign IR that is the same for all of them, and so is compiled once.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tessera/hlo/module.hpp>
#include <tessera/ir/concepts.hpp>
#include <tessera/spmd/options.hpp>

namespace tessera::detail {

/// A foreign graph in the reference IR. A foreign op is a custom call that carries its number among the graph's ops.
class imported_graph {
 public:
  struct typed_value {
    shape type;
    std::optional<sharding> annotation;
  };

  imported_graph();

  hlo::instruction_id add_parameter(const typed_value& parameter);

  /// Returns an instruction for each result.
  std::vector<hlo::instruction_id> add_op(const op_description& description,
                                          std::span<const hlo::instruction_id> operands,
                                          std::span<const typed_value> results);

  void finish(std::span<const hlo::instruction_id> outputs);

  [[nodiscard]] hlo::module& program() noexcept { return program_; }

  /// `options` with the rules of the foreign ops. They refer to this object.
  [[nodiscard]] spmd_options with_rules(spmd_options options) const;

  /// For an instruction of this module or of one made from it.
  [[nodiscard]] static std::optional<std::size_t> foreign_number(const hlo::module& program, hlo::instruction_id id);

 private:
  hlo::instruction_id append(const op& operation, const typed_value& result, hlo::instruction_spec rest);

  hlo::module program_;
  int parameter_count_ = 0;
  std::vector<std::optional<sharding_rule>> rules_;  // One for each op.
  std::vector<std::string> foreign_names_;
};

/// The first op of a partitioned module that an IR would have to make and cannot, as an error.
[[nodiscard]] result<void> check_can_make(const hlo::module& program, bool (*can_make)(opcode));

/// What the adapter is told to make for an instruction of a partitioned module.
[[nodiscard]] op_description describe(const hlo::module& program, hlo::instruction_id id);

}  // namespace tessera::detail
