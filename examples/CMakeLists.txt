# Each folder with a CMakeLists.txt is an example.
tessera_add_folders()
