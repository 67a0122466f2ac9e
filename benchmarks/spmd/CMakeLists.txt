if(TARGET tessera::spmd)
  tessera_add_benchmarks(tessera::spmd)
endif()
