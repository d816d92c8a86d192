file(GLOB sources CONFIGURE_DEPENDS io/*.cpp text/*.cpp document/*.cpp data/*.cpp)
add_library(nmt_text ${sources})
target_include_directories(nmt_text SYSTEM PRIVATE ${PROTOZERO})
target_link_libraries(nmt_text
  PUBLIC nmt_base ZLIB::ZLIB
  PRIVATE BZip2::BZip2 LibLZMA::LibLZMA pugixml::pugixml ICU::uc ICU::i18n ${LIBCSV}
          ${SENTENCEPIECE_TRAIN} ${SENTENCEPIECE} ${UTF8PROC} ${ZSTD})
# From 0.2.2, SentencePiece returns Abseil's Status.
find_package(absl QUIET CONFIG)
if(absl_FOUND)
  target_link_libraries(nmt_text PRIVATE absl::status)
endif()

add_subdirectory(metrics)
add_subdirectory(model)

# The library but for the CUDA back end, which tests replace.
file(GLOB sources CONFIGURE_DEPENDS checkpoint/*.cpp decoding/*.cpp distributed/*.cpp engine/*.cpp
     config/*.cpp evaluation/*.cpp planning/*.cpp training/*.cpp)
add_library(nmt_library ${sources})
target_include_directories(nmt_library SYSTEM PRIVATE ${PROTOZERO})
target_link_libraries(nmt_library
  PUBLIC nmt_model nmt_text nmt_metrics Boost::headers)

# What users link. It exports only what the headers of this folder declare.
add_library(nmt SHARED $<TARGET_OBJECTS:nmt_library>)
target_link_libraries(nmt PRIVATE nmt_library nmt_cuda)
target_link_options(nmt PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(nmt INTERFACE cxx_std_20)
set_target_properties(nmt PROPERTIES SOVERSION ${PROJECT_VERSION})

file(GLOB sources CONFIGURE_DEPENDS import/*.cpp parser/*.cpp)
add_library(nmt_parser ${sources})
target_link_libraries(nmt_parser PUBLIC nmt_library PRIVATE Boost::program_options)

add_subdirectory(server)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "main\\.cpp$")
add_library(nmt_cli ${sources})
target_link_libraries(nmt_cli PUBLIC nmt_parser nmt_server)
target_compile_definitions(nmt_library PUBLIC NMT_VERSION="${PROJECT_VERSION}")

add_executable(nmt_train cli/main.cpp)
target_link_libraries(nmt_train PRIVATE nmt_cli nmt_cuda)

# Completion scripts, as they lie under a prefix's share folder.
set(shells bash zsh fish)
set(scripts bash-completion/completions/nmt_train zsh/vendor-completions/_nmt_train
            fish/vendor_completions.d/nmt_train.fish)
foreach(shell script IN ZIP_LISTS shells scripts)
  set(script ${PROJECT_BINARY_DIR}/completions/${script})
  get_filename_component(folder ${script} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(TARGET nmt_train POST_BUILD COMMAND nmt_train completion ${shell} > ${script})
  endif()
endforeach()

if(NMT_PYTHON)
  add_subdirectory(python)
endif()
