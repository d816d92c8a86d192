file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nmt_text ${sources})
target_include_directories(nmt_text SYSTEM PRIVATE ${PROTOZERO})
target_link_libraries(nmt_text
  PUBLIC nmt_base ZLIB::ZLIB
  PRIVATE BZip2::BZip2 LibLZMA::LibLZMA pugixml::pugixml
          ${SENTENCEPIECE_TRAIN} ${SENTENCEPIECE} ${UTF8PROC} ${ZSTD})

# From 0.2.2, SentencePiece returns Abseil's Status.
find_package(absl QUIET CONFIG)
if(absl_FOUND)
  target_link_libraries(nmt_text PRIVATE absl::status)
endif()
