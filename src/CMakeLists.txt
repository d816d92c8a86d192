file(GLOB sources CONFIGURE_DEPENDS base/*.cpp)
add_library(nmt_base ${sources})
target_link_libraries(nmt_base PUBLIC Boost::headers fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${YAML_CPP})

# A program that links this also links nmt_cuda, or something else that implements cuda/cuda.h.
file(GLOB sources CONFIGURE_DEPENDS backends/*.cpp device/*.cpp exchange/*.cpp ops/*.cpp program/*.cpp)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
add_library(nmt_runtime ${sources} ${cpu_sources})
target_link_libraries(nmt_runtime PUBLIC nmt_base PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)

option(NMT_MPI "Support several processes, if MPI is installed" ON)
if(NMT_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
target_sources(nmt_runtime PRIVATE mpi/communicator.cpp mpi/launcher.cpp mpi/processes.cpp)
set(NMT_HAS_MPI ${MPI_CXX_FOUND} PARENT_SCOPE)
if(MPI_CXX_FOUND)
  add_library(nmt_transport mpi/transport.cpp)
  target_link_libraries(nmt_transport PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
  message(STATUS "MPI: ${MPI_CXX_VERSION}")
else()
  add_library(nmt_transport mpi/absent.cpp)
  message(STATUS "MPI: none, so a job has one process")
endif()
target_link_libraries(nmt_transport PRIVATE nmt_base)
target_link_libraries(nmt_runtime PRIVATE nmt_transport)

# These let loops with square roots and selections vectorise and fuse; NaN and infinity still work.
set_source_files_properties(${cpu_sources} PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast")
# Or else GCC loads a tile's factors so early that it spills two of the sums.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_property(SOURCE cpu/products/fp32.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-schedule-insns)
endif()

add_subdirectory(cuda)
