# What `cmake --install` copies, and the Debian package that `cpack` makes of it.
set(CMAKE_INSTALL_DOCDIR share/doc/nmt-train CACHE PATH "Where the manual and the examples go")
include(GNUInstallDirs)

# Libraries outside the system's folders stay where the build found them.
set_target_properties(nmt_train nmt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS nmt_train)
install(TARGETS nmt EXPORT nmt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT nmt NAMESPACE nmt:: FILE nmt-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/nmt)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(nmt-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/nmt-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/nmt)
file(GLOB headers CONFIGURE_DEPENDS nmt/*.h)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nmt)
install(DIRECTORY ${PROJECT_BINARY_DIR}/completions/ TYPE DATA)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME nmt-train)
set(CPACK_PACKAGE_CONTACT "The nmt_train contributors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)  # Depends lists whatever this build links.
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Plans where each layer of a translation or dialogue model runs, trains it, and decodes.")
if(NMT_HAS_CUDA)
  string(APPEND CPACK_DEBIAN_PACKAGE_DESCRIPTION
         "\nOn GPUs it loads NVIDIA's driver and CUDA ${CUDAToolkit_VERSION_MAJOR} libraries at run time.")
endif()
include(CPack)
