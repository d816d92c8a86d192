# nmt_stand_in takes the place of nmt_cuda: the same objects and kernel sources, with no GPU.
# The stand-ins are declared by the vendors' headers, so they need the toolkit.
if(NOT NMT_HAS_CUDA OR NOT NMT_NCCL_INCLUDE_DIR OR NOT NMT_CUDNN_INCLUDE_DIR)
  message(STATUS "Stand-in GPUs: not built, since they need the headers of CUDA, cuDNN and NCCL")
  return()
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-Wno-unknown-pragmas;-fno-strict-aliasing")

add_library(nmt_stand_in OBJECT
  ${kernels} cublas.cpp cudnn.cpp graph.cpp library.cpp machine.cpp nccl.cpp peers.cpp runtime.cpp
  threads.cpp)
target_sources(nmt_stand_in INTERFACE $<TARGET_OBJECTS:nmt_cuda_calls>)
target_include_directories(nmt_stand_in BEFORE PRIVATE include)
target_link_libraries(nmt_stand_in PUBLIC nmt_cuda_calls PRIVATE Boost::context)

# The program itself on stand-in GPUs, for jobs of several processes.
add_executable(nmt_train_stand_in ${PROJECT_SOURCE_DIR}/nmt/cli/main.cpp environment.cpp)
target_link_libraries(nmt_train_stand_in PRIVATE nmt_cli nmt_stand_in)
