// Runs a benchmark on each module in data/.
//
//   void parse(benchmark::State& state, const std::string& text) { ... }
//   const for_each_program parsing("parse", parse);   // parse/mlp_train, parse/transformer_train, ...
#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <type_traits>
#include <utility>

#include <benchmark/benchmark.h>

#include <tessera/support/diagnostic.hpp>
#include <tessera/support/result.hpp>

namespace tessera::benchmarks {

/// The value of a result. An error ends the program, because its time would mean nothing.
template <class T>
T unwrap(result<T>&& outcome) {
  if (!outcome) {
    std::fprintf(stderr, "%s\n", std::string(render(outcome.error()).view()).c_str());
    std::exit(EXIT_FAILURE);
  }
  if constexpr (!std::is_void_v<T>) return *std::move(outcome);
}

struct for_each_program {
  for_each_program(const std::string& name, void (*measure)(benchmark::State&, const std::string& text)) {
    std::set<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(TESSERA_BENCHMARK_DATA)) files.insert(entry.path());
    for (const std::filesystem::path& file : files) {
      if (file.extension() != ".hlo") continue;
      std::ostringstream contents;
      contents << std::ifstream(file).rdbuf();
      benchmark::RegisterBenchmark((name + '/' + file.stem().string()).c_str(), measure, contents.str())
          ->Unit(benchmark::kMicrosecond)
          ->UseRealTime();
    }
  }
};

}  // namespace tessera::benchmarks
