add_library(graft_headers INTERFACE)
target_include_directories(graft_headers INTERFACE "${PROJECT_SOURCE_DIR}/include" .)

add_library(graft_simd STATIC support/simd.cpp)
target_link_libraries(graft_simd PUBLIC graft_headers)
target_include_directories(graft_simd SYSTEM PUBLIC "${GRAFT_HIGHWAY_INCLUDE_DIR}")

add_subdirectory(ops)
