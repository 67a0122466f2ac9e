add_library(tessera_algebra INTERFACE)
add_library(tessera::algebra ALIAS tessera_algebra)
set_target_properties(tessera_algebra PROPERTIES EXPORT_NAME algebra)
target_compile_features(tessera_algebra INTERFACE cxx_std_20)
target_include_directories(tessera_algebra INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
