cmake_minimum_required(VERSION 3.22)
project(nmt_train VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains LSTM sequence-to-sequence models on one device or many")

option(NMT_BUILD_TESTS "Build the tests (needs GoogleTest)" OFF)
option(NMT_PYTHON "Build the Python package (needs pybind11 and Python's headers)" OFF)
option(NMT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -fno-semantic-interposition")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initialisers leave fields at their defaults on purpose.
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(NMT_WARNINGS_AS_ERRORS)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
include_directories(${PROJECT_SOURCE_DIR})

include(scripts/dependencies.cmake)
include(src/cuda/toolkit.cmake)

# Includes point one way: nmt -> layers -> src, and nmt -> placement -> src.
add_subdirectory(src)
add_subdirectory(layers)
add_subdirectory(placement)
add_subdirectory(nmt)

# For scripts/check_costs.py; it is not installed.
add_executable(nmt_price scripts/price.cpp)
target_link_libraries(nmt_price PRIVATE nmt_placement nmt_cuda)

include(scripts/install.cmake)

if(NMT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
