if(TARGET tessera::cpu)
  tessera_add_benchmarks(tessera::spmd tessera::cpu)
endif()
