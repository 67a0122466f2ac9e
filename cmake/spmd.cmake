find_package(Boost 1.74 CONFIG REQUIRED)
find_package(range-v3 CONFIG REQUIRED)

tessera_add_library(spmd ir hlo spmd)
target_link_libraries(tessera_spmd PUBLIC tessera::algebra range-v3::range-v3 PRIVATE Boost::headers)
