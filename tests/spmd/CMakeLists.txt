tessera_add_tests(tessera::spmd tessera::cpu)
target_include_directories(spmd_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
