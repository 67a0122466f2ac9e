tessera_add_library(runtime runtime exec report search)
target_link_libraries(tessera_runtime PUBLIC tessera::spmd)
