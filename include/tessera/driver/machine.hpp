// Machine files: a cluster as JSON. docs/reference/machines.md has the keys.
//
//   TESSERA_TRY_ASSIGN(const cost::machine cluster, driver::find_machine("h100"));
#pragma once

#include <string>
#include <string_view>

#include <tessera/cost/machine.hpp>

namespace tessera::driver {

/// Keys that it does not know are passed over, as later releases may add some.
[[nodiscard]] result<cost::machine> parse_machine(std::string_view json);

/// The machine as the JSON of a machine file.
/// Law: parse_machine gives the same machine back.
[[nodiscard]] std::string print_machine(const cost::machine& cluster);

/// The built-in machine of this name, or else the one in the file at this path.
[[nodiscard]] result<cost::machine> find_machine(const std::string& name_or_path);

}  // namespace tessera::driver
