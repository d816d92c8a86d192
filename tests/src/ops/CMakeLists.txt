add_library(nmt_operation_cases cases/cases.cpp cases/reference.cpp cases/trial.cpp)
target_compile_options(nmt_operation_cases PRIVATE -Og)
target_link_libraries(nmt_operation_cases PUBLIC nmt_runtime GTest::gtest)

nmt_add_tests(operation_tests nmt_operation_cases nmt_cuda OpenMP::OpenMP_CXX)

# A newer CPU would never choose the kernels for older ones.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  foreach(instructions AVX2 AVX512_CORE AVX512_CORE_VNNI)
    add_test(NAME Int8Weight.${instructions} COMMAND operation_tests --gtest_filter=*Int8Weight*)
    set_tests_properties(Int8Weight.${instructions} PROPERTIES
                         ENVIRONMENT DNNL_MAX_CPU_ISA=${instructions})
  endforeach()
endif()
