// Where in the user's code an instruction comes from. Its metadata says so, or points into the module's tables:
//
//   metadata={op_name="jit(f)/dot_general" stack_frame_id=3}      StackFrames -> FileLocations -> FileNames
#pragma once

#include <string_view>
#include <unordered_map>

namespace tessera::hlo::detail {

/// A call in the user's code. The names are strings of HLO text, and a number that is not known is 0.
struct stack_frame {
  std::string_view file;
  std::string_view function;
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;
  int parent = 0;  ///< The number of the caller's frame, which is lower than this one's. Frames count from 1.
};

/// The text after `key`, which ends with its `=`, among the fields of a metadata or of a row. Empty if there is none.
[[nodiscard]] std::string_view field_of(std::string_view fields, std::string_view key);

/// The same as a number, or 0.
[[nodiscard]] int number_in(std::string_view fields, std::string_view key);

/// It refers to the text of the tables.
class stack_frames {
 public:
  explicit stack_frames(std::string_view tables);

  [[nodiscard]] stack_frame operator[](int number) const;

  /// The position that the metadata has in itself, or else the innermost frame that it names.
  /// With `skips_libraries`, the innermost that is in no installed Python package, if there is one.
  [[nodiscard]] stack_frame position_in(std::string_view metadata, bool skips_libraries = false) const;

 private:
  using table = std::unordered_map<int, std::string_view>;  // The rest of each row, by its number.

  table files_;
  table functions_;
  table locations_;
  table frames_;
};

}  // namespace tessera::hlo::detail
