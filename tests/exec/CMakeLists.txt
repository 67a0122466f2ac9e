if(NOT TARGET tessera::cpu)
  return()
endif()
tessera_add_tests(tessera::cpu)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME exec_instruction_sets
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<FILTER:$<TARGET_OBJECTS:tessera_cpu>,INCLUDE,avx2>"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/no_shared_code.cmake)
endif()
