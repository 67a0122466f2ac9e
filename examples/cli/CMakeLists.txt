if(NOT TARGET tessera::cpu)
  return()
endif()

find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp)
add_executable(tessera_cli ${sources})
set_target_properties(tessera_cli PROPERTIES OUTPUT_NAME tessera RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tessera_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tessera_cli PRIVATE tessera::spmd tessera::cpu CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
tessera_set_warnings(tessera_cli)

# These two run once for microseconds, and take several times as long to compile when optimised.
set_source_files_properties(arguments.cpp statistics.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS TESSERA_VERSION="${PROJECT_VERSION}")

install(TARGETS tessera_cli)
