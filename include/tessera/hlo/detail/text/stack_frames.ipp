#include <algorithm>
#include <array>
#include <charconv>

#include <tessera/hlo/detail/text/reader.hpp>
#include <tessera/hlo/detail/text/stack_frames.hpp>

namespace tessera::hlo::detail {
namespace stack_frames_impl {

inline constexpr std::string_view separators = " \t\r\n,{}";

/// Takes a word or a string off the front. An `=` ends a word, and is part of it.
inline std::string_view take_word(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(separators), rest.size()));
  std::size_t end = std::min(rest.find_first_of(separators), rest.size());
  if (rest.starts_with('"')) {
    end = std::min(end_of_string(rest, 0), rest.size());
  } else if (const std::size_t equals = rest.substr(0, end).find('='); equals != std::string_view::npos) {
    end = equals + 1;
  }
  const std::string_view word = rest.substr(0, end);
  rest.remove_prefix(end);
  return word;
}

/// NVIDIA's containers have the frameworks outside the installed packages.
inline bool is_library(std::string_view file) {
  return std::ranges::any_of(
      std::array{"site-packages", "dist-packages", "/lib/python", "<frozen ", "/_src/", "/jax/experimental/",
                 "/flax/core/", "/flax/linen/", "/flax/nnx/", "/equinox/nn/"},
      [&](std::string_view part) { return file.find(part) != std::string_view::npos; });
}

inline int number_of(std::string_view digits) {
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return std::max(number, 0);
}

}  // namespace stack_frames_impl

std::string_view field_of(std::string_view fields, std::string_view key) {
  while (!fields.empty()) {
    if (stack_frames_impl::take_word(fields) == key) return stack_frames_impl::take_word(fields);
  }
  return {};
}

int number_in(std::string_view fields, std::string_view key) {
  return stack_frames_impl::number_of(field_of(fields, key));
}

stack_frames::stack_frames(std::string_view tables) {
  table* current = nullptr;
  while (!tables.empty()) {
    std::string_view row = tables.substr(0, tables.find('\n'));
    tables.remove_prefix(std::min(row.size() + 1, tables.size()));
    const std::string_view first = stack_frames_impl::take_word(row);
    if (first == "FileNames") {
      current = &files_;
    } else if (first == "FunctionNames") {
      current = &functions_;
    } else if (first == "FileLocations") {
      current = &locations_;
    } else if (first == "StackFrames") {
      current = &frames_;
    } else if (const int number = stack_frames_impl::number_of(first); current != nullptr && number > 0) {
      current->emplace(number, row);
    }
  }
}

stack_frame stack_frames::operator[](int number) const {
  const auto row = [](const table& rows, int key) {
    const auto found = rows.find(key);
    return found == rows.end() ? std::string_view() : found->second;
  };
  const std::string_view frame = row(frames_, number);
  const std::string_view location = row(locations_, number_in(frame, "file_location_id="));
  std::string_view file = row(files_, number_in(location, "file_name_id="));
  std::string_view function = row(functions_, number_in(location, "function_name_id="));
  const int parent = number_in(frame, "parent_frame_id=") - 1;  // XLA prints one more than the number.
  return {.file = stack_frames_impl::take_word(file),
          .function = stack_frames_impl::take_word(function),
          .line = number_in(location, "line="),
          .column = number_in(location, "column="),
          .end_line = number_in(location, "end_line="),
          .end_column = number_in(location, "end_column="),
          .parent = 0 < parent && parent < number ? parent : 0};
}

stack_frame stack_frames::position_in(std::string_view metadata, bool skips_libraries) const {
  const std::string_view file = field_of(metadata, "source_file=");
  if (file.empty()) {
    constexpr int most_frames = 256;
    const stack_frame innermost = (*this)[number_in(metadata, "stack_frame_id=")];
    stack_frame frame = innermost;
    for (int depth = 0; skips_libraries && stack_frames_impl::is_library(frame.file); ++depth) {
      if (frame.parent == 0 || depth == most_frames) return innermost;
      frame = (*this)[frame.parent];
    }
    return frame;
  }
  return {.file = file,
          .line = number_in(metadata, "source_line="),
          .column = number_in(metadata, "source_column="),
          .end_line = number_in(metadata, "source_end_line="),
          .end_column = number_in(metadata, "source_end_column=")};
}

}  // namespace tessera::hlo::detail
