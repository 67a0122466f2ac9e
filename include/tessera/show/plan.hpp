// What a search has found, in words.
#pragma once

#include <string>

#include <tessera/search/search.hpp>

namespace tessera::show {

/// The mesh, the time and memory, how each parameter lies, and the runners-up. Parameters whose names differ only in
/// numbers, and that lie alike, share a line.
[[nodiscard]] std::string to_text(const search::plan& found);

}  // namespace tessera::show
