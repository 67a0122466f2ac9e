// One option, described once for a command line and for Python's keywords.
//
//   std::optional<int> devices;
//   const driver::option described{"--devices", "N", "The number of partitions", &devices};
//   TESSERA_TRY(described.store("8"));
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <tessera/sharding/mesh.hpp>
#include <tessera/support/result.hpp>

namespace tessera::driver {

/// An amount of memory.
struct byte_count {
  std::int64_t bytes = 0;  ///< All of it.
};

/// The name and the help of an option, and the variable that it sets.
struct option {
  /// Where the value goes. Its type says what is accepted.
  using destination = std::variant<std::string*,                 // A positional argument, which is required.
                                   bool*,                        // A flag.
                                   std::optional<std::string>*,  // Any text that is not empty.
                                   std::optional<int>*,          // A whole number from 1.
                                   std::optional<double>*,       // A finite number from 0.
                                   std::optional<byte_count>*,   // As in 80e9, 80GB or 24GiB.
                                   std::optional<mesh>*,         // Axes, as in data=2,model=4.
                                   std::vector<std::string>*>;   // KEY=VALUE, any number of times.

  std::string_view names;       ///< As in "-o,--output", or "MODULE" for a positional argument.
  std::string_view value_name;  ///< What the help calls its value.
  std::string_view help;        ///< One line.
  destination value;            ///< It must outlive the option.

  /// The last of its names as an identifier, such as `max_replicated`. That of a repeated option is a plural.
  [[nodiscard]] std::string keyword() const;

  /// Sets the variable from one word; a flag ignores it. An error's message is meant to follow the option's name.
  [[nodiscard]] result<void> store(std::string_view word) const;
};

/// How messages name an option.
enum class option_style {
  flags,     ///< As in `--devices`.
  keywords,  ///< As in `devices`.
};

}  // namespace tessera::driver
