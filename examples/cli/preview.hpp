#pragma once

#include <string>

#include <tessera/runtime/array.hpp>

namespace tessera::cli {

/// The first few elements, as in "0.5, -1.25, 3, 0.001, ...".
[[nodiscard]] std::string preview(const array& values);

}  // namespace tessera::cli
