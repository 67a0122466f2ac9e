# Gives one of tessera's own targets its warnings. They are private, so none leak to users.
function(tessera_set_warnings target)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow
                         -Wno-missing-field-initializers $<$<BOOL:${TESSERA_WERROR}>:-Werror>>)
  # When optimising, g++ 12 takes the unread payload of an empty std::optional for a fault.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  # Clang 19 blames callers of std::stable_sort for a deprecated function inside libstdc++ 12.
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION MATCHES "^19[.]")
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-deprecated-declarations>)
  endif()
endfunction()

function(tessera_precompile target)
  if(TESSERA_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} PRIVATE <algorithm> <functional> <map> <string> <unordered_map> <vector> ${ARGN})
  endif()
endfunction()

# Compiles the target's sources 24 at a time, in the order of their folders. Each unit pays for the common headers and
# their templates, which is as much as several sources cost. Local names must then differ from file to file.
function(tessera_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TESSERA_BATCH_SOURCES} UNITY_BUILD_BATCH_SIZE 24)
endfunction()

# Makes tessera::<name> from the .ipp files of the given layers. It is installed as the component <name>.
function(tessera_add_library name)
  set(sources "")
  foreach(layer IN LISTS ARGN)
    file(GLOB public CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tessera/${layer}/*.ipp)
    file(GLOB_RECURSE private CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/tessera/${layer}/detail/*.ipp)
    list(APPEND sources ${public} ${private})
  endforeach()
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  add_library(tessera_${name} STATIC ${sources})
  add_library(tessera::${name} ALIAS tessera_${name})
  set_target_properties(tessera_${name} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX
                                                   POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  # Without this, position-independent code may not inline its own functions.
  target_compile_options(tessera_${name} PRIVATE -fno-semantic-interposition)
  tessera_batch(tessera_${name})
  tessera_precompile(tessera_${name} <tessera/hlo/module.hpp>)
  tessera_set_warnings(tessera_${name})
  set_property(GLOBAL APPEND PROPERTY TESSERA_COMPONENTS ${name})
  # Inside another project, only what that project links or installs is built.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT TESSERA_INSTALL)
    set_target_properties(tessera_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Adds each folder of the calling one that has a CMakeLists.txt.
function(tessera_add_folders)
  file(GLOB list_files CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list_file IN LISTS list_files)
    get_filename_component(folder ${list_file} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
