if(TARGET tessera::cpu)
  find_package(nlohmann_json CONFIG REQUIRED)
  tessera_add_tests(tessera::spmd tessera::cpu nlohmann_json::nlohmann_json)
endif()
