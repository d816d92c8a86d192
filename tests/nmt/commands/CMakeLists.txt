add_library(file_system_shim MODULE shim/file_system.cpp)
target_link_libraries(file_system_shim PRIVATE ${CMAKE_DL_LIBS})

nmt_add_tests(command_tests nmt_library nmt_cuda)
add_dependencies(command_tests nmt_train file_system_shim)
target_compile_definitions(command_tests PRIVATE
  NMT_PROGRAM="$<TARGET_FILE:nmt_train>" NMT_STORED="${CMAKE_CURRENT_SOURCE_DIR}"
  NMT_FILE_SYSTEM_SHIM="$<TARGET_FILE:file_system_shim>")
