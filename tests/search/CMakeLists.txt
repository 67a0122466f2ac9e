if(TARGET tessera::cpu)
  tessera_add_tests(tessera::cpu tessera_test_partitioning)
endif()
