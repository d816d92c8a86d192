# nmt_cuda defines cuda.h, and every program links it directly.
if(NOT NMT_HAS_CUDA)
  add_library(nmt_cuda OBJECT absent.cpp)
  target_link_libraries(nmt_cuda PUBLIC nmt_base)
  return()
endif()

# All that calls NVIDIA's libraries. Tests link these very objects to stand-ins for them.
add_library(nmt_cuda_calls OBJECT backend.cpp blas.cpp graph.cpp runtime.cpp stream.cpp)
target_include_directories(nmt_cuda_calls SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(nmt_cuda_calls PUBLIC nmt_base)

find_path(NMT_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NMT_NCCL_INCLUDE_DIR)
  target_sources(nmt_cuda_calls PRIVATE nccl.cpp)
  target_include_directories(nmt_cuda_calls SYSTEM PUBLIC ${NMT_NCCL_INCLUDE_DIR})
else()
  target_sources(nmt_cuda_calls PRIVATE nccl_absent.cpp)
  message(STATUS "NCCL: not found, so replicas will exchange gradients by copies")
endif()

find_path(NMT_CUDNN_INCLUDE_DIR cudnn_adv.h HINTS ${CUDAToolkit_INCLUDE_DIRS})  # as from cuDNN 9
if(NMT_CUDNN_INCLUDE_DIR)
  target_sources(nmt_cuda_calls PRIVATE cudnn.cpp)
  target_include_directories(nmt_cuda_calls SYSTEM PUBLIC ${NMT_CUDNN_INCLUDE_DIR})
else()
  target_sources(nmt_cuda_calls PRIVATE cudnn_absent.cpp)
  message(STATUS "cuDNN: not found, so LSTMs will use the fused kernels")
endif()

add_library(nmt_cuda OBJECT library.cpp attention.cu elementwise.cu rowwise.cu search.cu softmax.cu
                           sums.cu)
target_sources(nmt_cuda INTERFACE $<TARGET_OBJECTS:nmt_cuda_calls>)
target_link_libraries(nmt_cuda PUBLIC nmt_base PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
set_source_files_properties(
  library.cpp PROPERTIES COMPILE_DEFINITIONS NMT_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")

set(nvcc_options -Wno-deprecated-gpu-targets)
if(NMT_WARNINGS_AS_ERRORS)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
target_compile_options(nmt_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
