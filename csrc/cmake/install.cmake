# Installs the library and its header, with what find_package and pkg-config need to find them.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cmlp)
install(TARGETS cmlp EXPORT cmlp-targets)
install(EXPORT cmlp-targets NAMESPACE cmlp:: DESTINATION ${package_folder})
configure_file(cmake/cmlp-config.cmake.in cmlp-config.cmake @ONLY)
write_basic_package_version_file(cmlp-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cmlp-config.cmake ${PROJECT_BINARY_DIR}/cmlp-config-version.cmake
    DESTINATION ${package_folder})

# The paths are relative to the .pc file, so that the installed tree can be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE pc_library_to_header)
if(NOT BUILD_SHARED_LIBS)
    set(pc_static_dependencies ${pc_dependencies})
endif()
configure_file(cmake/cmlp.pc.in cmlp.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cmlp.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
