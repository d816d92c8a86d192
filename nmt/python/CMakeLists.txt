# The package is put together in the build's python/ folder, where the tests import it.
set(package ${PROJECT_BINARY_DIR}/python/nmt_train)

Python3_add_library(_native MODULE WITH_SOABI native.cpp)
target_link_libraries(_native PRIVATE nmt_parser nmt_cuda pybind11::headers)
# With nothing else exported, no name can clash with another extension's, such as PyTorch's.
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                         CXX_VISIBILITY_PRESET hidden)

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS nmt_train/*.py)
foreach(file IN LISTS files)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/nmt_train ${package}/nmt_train SYMBOLIC)

# pip installs only this component, and adds the Python files itself.
install(TARGETS _native nmt_train DESTINATION nmt_train COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD)
  install(PROGRAMS command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME nmt_train COMPONENT python)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/completions/ DESTINATION ${SKBUILD_DATA_DIR}/share
          COMPONENT python)
  # NVIDIA's wheels lie beside the package: CUDA 13's share a folder, and CUDA 12's have one each.
  set(folders cu13 cublas cudnn nccl)
  list(TRANSFORM folders REPLACE ".+" "$ORIGIN/../nvidia/\\0/lib")
  set_target_properties(_native nmt_train PROPERTIES INSTALL_RPATH "${folders}"
                                                     INSTALL_RPATH_USE_LINK_PATH ON)
endif()
