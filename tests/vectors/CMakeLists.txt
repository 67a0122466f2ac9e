find_package(nlohmann_json CONFIG QUIET)
if(nlohmann_json_FOUND)
  tessera_add_tests(tessera::algebra nlohmann_json::nlohmann_json)
endif()
