// A random program under construction, as lines of HLO text that can be shrunk.
//
// All values are small whole numbers, so every order of summation gives the same bits.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include <tessera/ir/shape.hpp>
#include <tessera/sharding/placement.hpp>
#include <tessera/support/checked.hpp>

namespace tessera::testing {

/// An attribute such as `, dimensions={0,2}`.
text listed(std::string_view name, const auto& values) { return concat(", ", name, "={", joined(values), '}'); }

struct sketch_line {
  shape type;
  std::string opcode = "parameter";
  std::vector<int> operands;
  std::string attributes;  // With a leading comma. For a constant, its literal.
  std::string sharding;
  bool is_output = false;
  std::optional<int> predecessor;  // By a control dependency.
};

struct sketch {
  int devices = 1;
  std::string computations;
  std::vector<sketch_line> lines;

  /// Leaves out the lines that no output needs.
  [[nodiscard]] std::string to_text() const;

  /// Whether a comparator or a reducer compares. On a NaN the result of such an op is not defined.
  [[nodiscard]] bool compares_in_callee() const;
};

/// The smallest variant found that still fails.
sketch shrink(sketch failing, const std::function<bool(const sketch&)>& fails);

/// What a generator of one op needs. Values are line numbers.
class sketcher {
 public:
  explicit sketcher(std::uint32_t seed);

  int below(std::int64_t limit) { return static_cast<int>(random_() % static_cast<std::uint64_t>(limit)); }
  int between(std::int64_t low, std::int64_t high) { return static_cast<int>(low) + below(high - low + 1); }
  bool one_in(int count) { return below(count) == 0; }
  dim_list permutation(int count);

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  std::int64_t random_size();
  extents random_sizes(int rank);

  /// An array of f32 or s32, most often a recent one.
  int any_array(int least_rank = 0);

  /// An existing array of this shape, or a new parameter.
  int array_like(const shape& type);
  int parameter(const shape& type);
  int scalar(element_type type, std::string_view literal);
  int splat(const shape& type, std::string_view literal);

  /// Adds a line, and may annotate it.
  int add(const shape& type, std::string_view opcode, std::vector<int> operands, std::string_view attributes = {});

  /// Brings a sum or a product back to a small number.
  int tamed(int value);

  /// The name of a computation that applies `opcode` to two scalars.
  std::string reducer(std::string_view opcode, element_type type);

  /// By value, since adding a line moves the others, and without a layout, so that its sizes can be changed.
  [[nodiscard]] shape type_of(int value) const {
    shape type = program_.lines[static_cast<std::size_t>(value)].type;
    type.layout.reset();
    return type;
  }

  /// Adds a computation, given from its opening brace on, and returns its name.
  std::string computation(std::string_view definition);

  [[nodiscard]] int line_count() const { return static_cast<int>(program_.lines.size()); }

  /// Takes away the lines from `first` on.
  std::vector<sketch_line> cut_from(int first);

  sketch finish() &&;

  /// The axes of the mesh that most shardings are of.
  [[nodiscard]] std::vector<digit> mesh_axes() const;

  /// The order of that mesh's devices, or nothing for the natural one.
  [[nodiscard]] const dim_list& order() const { return order_; }

  /// The axes along which the lines being added are manual.
  placement manual;

  /// Whether some shardings are to be unreduced.
  bool declares_unreduced = false;

 private:
  std::string random_sharding(const shape& type);

  std::mt19937 random_;
  sketch program_;
  dim_list mesh_;
  dim_list order_;         // Of the devices of most shardings.
  int maximal_odds_ = 25;  // One sharding in so many is on one device.
  bool divides_evenly_ = true;
};

// random_indexing.cpp
void dynamic_window(sketcher& s);
void gather(sketcher& s);
void scatter(sketcher& s);

// random_restated.cpp
void known_indexing(sketcher& s);
void flattened_stretch(sketcher& s);
void joined_stretch(sketcher& s);
void microbatch_loop(sketcher& s);

// random_control_flow.cpp
void while_loop(sketcher& s);
void conditional(sketcher& s);
void wrapper(sketcher& s);

/// Lines that were sketched with the rest, as the start of a computation that takes a tuple.
struct region {
  std::vector<int> inner;  ///< For each element of the tuple, its line in the body,
  std::vector<int> outer;  ///< and the line that it starts from.
  shape type;
  text lines;
};

/// Cuts out the lines from `first` on. `used` are others that the computation will name.
region cut_region(sketcher& s, int first, std::vector<int> used);

// random_manual.cpp
void manual_region(sketcher& s);

// random_draws.cpp
void random_numbers(sketcher& s);

// random_windows.cpp
void convolution(sketcher& s);
void reduce_window(sketcher& s);
void select_and_scatter(sketcher& s);

// random_expanded.cpp
void scan(sketcher& s);
void dynamic_shape(sketcher& s);
void other_spelling(sketcher& s);

// random_ops.cpp
void dot(sketcher& s);

// random_blocks.cpp
void scaled_dot(sketcher& s);
void rotation(sketcher& s);

/// Of any family.
void add_random_op(sketcher& s);

// random_algebra.cpp
void sorting_op(sketcher& s);
void algebra_op(sketcher& s);

/// A few ops of every family, with random shapes and shardings.
sketch random_program(std::uint32_t seed);
sketch random_program(sketcher s);

}  // namespace tessera::testing
