add_test(NAME Install.TrainsAndTranslatesOutsideTheCheckout
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh install ${PROJECT_BINARY_DIR})

find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(FILE_PROGRAM file)
if(DPKG_SHLIBDEPS AND FILE_PROGRAM)  # CPack needs both.
  add_test(NAME Install.SoDoesTheDebianPackage
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh package ${PROJECT_BINARY_DIR})
endif()

get_directory_property(tests TESTS)
# A program that links a sanitised library must be sanitised too.
set_tests_properties(${tests} PROPERTIES TIMEOUT 300 RESOURCE_LOCK install_manifest
                                         ENVIRONMENT "CXXFLAGS=${CMAKE_CXX_FLAGS}")
