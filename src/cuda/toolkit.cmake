# Looks for the CUDA toolkit and sets NMT_HAS_CUDA. CMake wants a language enabled in the top folder.
set(NMT_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO (if there is a toolkit), ON or OFF")
set(NMT_HAS_CUDA OFF)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})
endif()
# This value holds for one configuration. Were CMake to cache it like any other, a package that is
# later built in the quick start's folder would serve only this machine's GPUs.
if("$ENV{CUDAARCHS}" STREQUAL "native")
  unset(ENV{CUDAARCHS})
endif()

if(NMT_CUDA)
  find_package(CUDAToolkit 12 QUIET)  # This looks in /usr/local/cuda as well as on the PATH.
  if(CUDAToolkit_FOUND)
    if(NOT DEFINED ENV{CUDACXX} AND NOT CMAKE_CUDA_COMPILER)
      set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
    endif()
    include(CheckLanguage)
    check_language(CUDA)
  endif()
  if(CUDAToolkit_FOUND AND CMAKE_CUDA_COMPILER)
    set(NMT_HAS_CUDA ON)
  elseif(NOT NMT_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "NMT_CUDA is ${NMT_CUDA}, but no working CUDA 12 or later was found")
  elseif(CUDAToolkit_FOUND)
    message(WARNING "${CUDAToolkit_NVCC_EXECUTABLE} cannot compile, perhaps because g++ is too new "
                    "for it. Set CUDAHOSTCXX to an older one, and configure in a new folder.")
  endif()
endif()

if(NMT_HAS_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/architectures.cmake)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    nmt_all_architectures(CMAKE_CUDA_ARCHITECTURES)
  elseif(CMAKE_CUDA_ARCHITECTURES STREQUAL "native")
    nmt_native_architectures(CMAKE_CUDA_ARCHITECTURES runs_on_all)
    if(NOT runs_on_all AND NOT DEFINED CACHE{CMAKE_CUDA_ARCHITECTURES})
      set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/refuse_package.cmake)
    endif()
  endif()
  enable_language(CUDA)
  # Linked by name, so that tests can replace it. Set any earlier, it fails CMake 3.22's trial.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(CMAKE_CUDA_STANDARD 20)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  message(STATUS "CUDA back end: ${CUDAToolkit_VERSION}, for ${CMAKE_CUDA_ARCHITECTURES}")
else()
  message(STATUS "CUDA back end: none, so this build uses only the CPU")
endif()
