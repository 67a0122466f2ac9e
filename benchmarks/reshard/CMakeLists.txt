tessera_add_benchmarks(tessera::algebra)
