#pragma once

#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include <tessera/hlo/parse.hpp>
#include <tessera/hlo/print.hpp>
#include <tessera/hlo/verify.hpp>

#include "testing.hpp"

namespace tessera::testing {

inline std::string sample_module(const std::string& name) {
  std::ostringstream contents;
  contents << std::ifstream(TESSERA_TEST_DATA "/hlo/" + name + ".hlo").rdbuf();
  return contents.str();
}

inline std::string replaced(std::string source, std::string_view old_text, std::string_view new_text) {
  const std::size_t place = source.find(old_text);
  REQUIRE(place != std::string::npos);
  return source.replace(place, old_text.size(), new_text);
}

inline result<void> parse_and_verify(std::string_view source) {
  TESSERA_TRY_ASSIGN(const hlo::module program, hlo::parse(source));
  return hlo::verify(program);
}

}  // namespace tessera::testing
