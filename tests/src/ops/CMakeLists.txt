add_library(nmt_operation_cases cases/cases.cpp cases/reference.cpp cases/trial.cpp)
target_compile_options(nmt_operation_cases PRIVATE -Og)
target_link_libraries(nmt_operation_cases PUBLIC nmt_runtime GTest::gtest)

nmt_add_tests(operation_tests nmt_operation_cases nmt_cuda)
