# Which GPUs the kernels are compiled for, as values for CMAKE_CUDA_ARCHITECTURES.

# Machine code from Turing on. The driver compiles the newest target's PTX for later GPUs, and the
# oldest's for any in between. The oldest comes first.
function(nmt_all_architectures result)
  if(CUDAToolkit_VERSION VERSION_LESS 12.8)
    set(${result} 70-virtual 75-real 80-real 90 PARENT_SCOPE)
  elseif(CUDAToolkit_VERSION VERSION_LESS 13)
    set(${result} 70-virtual 75-real 80-real 90-real 100-real 120 PARENT_SCOPE)
  else()
    set(${result} 75 80-real 90-real 100-real 120 PARENT_SCOPE)
  endif()
endfunction()

# For each GPU of this machine, the newest target that it can run and nvcc knows. Without any, the
# oldest, whose PTX runs on all. CMake's own "native" needs release 3.24, and fails without a GPU.
function(nmt_native_architectures result runs_on_all)
  nmt_all_architectures(all)
  string(REGEX MATCH "[0-9]+" oldest "${all}")
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE lines ERROR_QUIET TIMEOUT 60)
  string(REPLACE "\n" ";" gpus "${lines}")
  list(FILTER gpus INCLUDE REGEX "^[0-9]+\\.[0-9]$")  # It prints its errors there too.
  list(TRANSFORM gpus REPLACE "\\." "")

  set(targets)
  foreach(gpu IN LISTS gpus)
    set(best ${oldest})
    foreach(target IN LISTS known)
      if(target GREATER best AND target LESS_EQUAL gpu)
        set(best ${target})
      endif()
    endforeach()
    list(APPEND targets ${best})
  endforeach()
  list(REMOVE_DUPLICATES targets)
  if(NOT targets)
    set(targets ${oldest})
  endif()
  set(${result} ${targets} PARENT_SCOPE)
  if(oldest IN_LIST targets)
    set(${runs_on_all} ON PARENT_SCOPE)
  else()
    set(${runs_on_all} OFF PARENT_SCOPE)
  endif()
endfunction()
