function(tessera_add_literal_test name source)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} "-DCOMPILE=${ARGN};-std=c++20;-I${PROJECT_SOURCE_DIR}/include"
           -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${source} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_reasons.cmake)
endfunction()

set(check_syntax -fsyntax-only -x c++)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  list(APPEND check_syntax -ferror-limit=0)
endif()
tessera_add_literal_test(malformed_tiles malformed_tiles.cpp.in ${CMAKE_CXX_COMPILER} ${check_syntax})
tessera_add_literal_test(malformed_shardings malformed_shardings.cpp.in ${CMAKE_CXX_COMPILER} ${check_syntax})

add_library(error_values OBJECT error_values.cpp)
target_link_libraries(error_values PRIVATE tessera::algebra)
tessera_set_warnings(error_values)

# The kernels are compiled, not run, so no GPU is needed.
find_program(TESSERA_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(TESSERA_NVCC)
  add_test(NAME nvcc COMMAND ${TESSERA_NVCC} -std=c++20 --Werror all-warnings -I${PROJECT_SOURCE_DIR}/include
                             -c ${CMAKE_CURRENT_SOURCE_DIR}/under_nvcc.cu -o under_nvcc.o)
endif()
