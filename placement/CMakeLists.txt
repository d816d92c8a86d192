file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nmt_placement ${sources})
target_link_libraries(nmt_placement PUBLIC nmt_runtime)
