nmt_add_tests(cpu_tests nmt_runtime nmt_cuda)

# A newer CPU would never choose the kernels for older ones. SSE41 takes those of aarch64.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  foreach(instructions SSE41 AVX2 AVX512_CORE AVX512_CORE_VNNI AVX512_CORE_BF16)
    add_test(NAME Products.${instructions} COMMAND cpu_tests --gtest_filter=*Weight*:*TopK*:Fp32*)
    set(tests Products.${instructions})
    if(NOT instructions MATCHES "VNNI")
      add_test(NAME Operations.${instructions} COMMAND operation_tests --gtest_filter=Cpu*)
      list(APPEND tests Operations.${instructions})
    endif()
    set_tests_properties(${tests} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instructions}
                         SKIP_RETURN_CODE 77)
  endforeach()
endif()
