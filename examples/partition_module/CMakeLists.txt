if(NOT TARGET tessera::spmd)
  return()
endif()

add_executable(partition_module main.cpp)
target_link_libraries(partition_module PRIVATE tessera::spmd)
tessera_set_warnings(partition_module)

if(TESSERA_BUILD_TESTS)
  add_test(NAME partition_module COMMAND partition_module)
  set_tests_properties(partition_module PROPERTIES PASS_REGULAR_EXPRESSION "f32\\[16,32\\][^ ]* all-reduce\\(")
endif()
