tessera_add_tests(tessera::algebra)
