add_library(graft_kernels STATIC
  ops.cpp
  nms/batched_nms.cpp
  nms/candidates.cpp
  nms/detection_nms.cpp
  nms/efficient_nms.cpp
  nms/rotated.cpp
  nms/scan.cpp
  nms/suppress.cpp)
target_link_libraries(graft_kernels PUBLIC graft_simd OnnxRuntime::headers)

# It must load into any process: one exported symbol, no C++ runtime from outside, and no unloading
# while ORT may still hold the ops.
add_library(graft_ops MODULE entry.cpp)
target_link_libraries(graft_ops PRIVATE graft_kernels)
target_link_options(graft_ops PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--as-needed LINKER:-z,nodelete LINKER:-z,defs)
if(NOT GRAFT_SANITIZE)
  target_link_options(graft_ops PRIVATE -static-libstdc++ -static-libgcc)
endif()
