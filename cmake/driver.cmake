tessera_find(nlohmann_json)
if(tessera_missing)
  return()
endif()

tessera_add_library(driver driver)
target_link_libraries(tessera_driver PUBLIC tessera::cpu
                                     PRIVATE TBB::tbb $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# It reads one small file, and takes several times as long to compile when optimised.
set_source_files_properties(${PROJECT_SOURCE_DIR}/include/tessera/driver/machine.ipp
                            PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
