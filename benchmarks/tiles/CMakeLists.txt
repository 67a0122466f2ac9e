tessera_add_benchmarks(tessera::algebra)

set(TESSERA_XLA_PREFIX "" CACHE PATH "An installation of libtensorflow_cc, whose XLA tiles_benchmarks then also times")
if(NOT TESSERA_XLA_PREFIX)
  return()
endif()
if(NOT EXISTS ${TESSERA_XLA_PREFIX}/lib/libtensorflow_cc.so)
  message(FATAL_ERROR "TESSERA_XLA_PREFIX has no lib/libtensorflow_cc.so; benchmarks/compare.sh tiles installs one")
endif()

set(vendored ${TESSERA_XLA_PREFIX}/include/tensorflow/third_party)
add_library(tiles_benchmarks_xla OBJECT xla/xla_benchmark.cpp)
target_compile_features(tiles_benchmarks_xla PRIVATE cxx_std_20)
target_compile_definitions(tiles_benchmarks_xla PRIVATE NDEBUG)
target_include_directories(tiles_benchmarks_xla SYSTEM PRIVATE ${TESSERA_XLA_PREFIX}/include ${vendored}/xla
                                                               ${vendored}/xla/third_party/tsl ${vendored})
target_link_libraries(tiles_benchmarks_xla PRIVATE benchmark::benchmark)
tessera_set_warnings(tiles_benchmarks_xla)

# XLA's inline code calls Abseil directly, and it must be the installation's. --as-needed drops the unused parts.
file(GLOB abseil ${TESSERA_XLA_PREFIX}/lib/libabsl_*.so)
target_link_directories(tiles_benchmarks PRIVATE ${TESSERA_XLA_PREFIX}/lib)
target_link_options(tiles_benchmarks PRIVATE LINKER:--as-needed)
target_link_libraries(tiles_benchmarks PRIVATE tiles_benchmarks_xla tensorflow_cc tensorflow_framework protobuf ${abseil})
