tessera_add_tests(tessera::spmd)
