find_program(NMT_MPIRUN mpirun)
if(NMT_HAS_MPI AND NMT_MPIRUN AND NMT_HAS_CUDA AND NMT_NCCL_INCLUDE_DIR AND NMT_CUDNN_INCLUDE_DIR)
  nmt_add_tests(gpu_cluster_tests nmt_library nmt_stand_in)
  add_dependencies(gpu_cluster_tests nmt_train nmt_train_stand_in)
  target_compile_definitions(gpu_cluster_tests PRIVATE
    NMT_PROGRAM="$<TARGET_FILE:nmt_train>" NMT_STAND_IN_PROGRAM="$<TARGET_FILE:nmt_train_stand_in>")
endif()
