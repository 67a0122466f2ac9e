tessera_add_tests(tessera::algebra)

# A malformed literal must fail the build, and the compiler must show the reason.
function(tessera_add_literal_test name literal reason)
  configure_file(malformed_literal.cpp.in literal_${name}.cpp @ONLY)
  add_test(NAME literal_${name} COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
                                        literal_${name}.cpp)
  set_tests_properties(literal_${name} PROPERTIES PASS_REGULAR_EXPRESSION "malformed_literal..${reason}")
endfunction()

tessera_add_literal_test(count [["[4,3]<=[8]"_tiles]] "the tile counts must multiply")
tessera_add_literal_test(syntax [["[4,2]<[8]"_tiles]] "write .dims.<=")
tessera_add_literal_test(repeat [["[2]1,1"_tiles]] "no device may be named twice")
tessera_add_literal_test(sharding [["{replicate}"_sharding]] "this is not a valid sharding")

add_test(NAME static_lookup_code
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DINCLUDE=${PROJECT_SOURCE_DIR}/include
                 -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/codegen/static_lookup.cpp
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/codegen/same_code.cmake)
