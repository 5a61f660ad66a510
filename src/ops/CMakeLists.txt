# A family is a folder NAME/ whose NAME_ops.h declares graft::ops::NAME::addOps.
set(families
  nms
  roi
  deform
  grid
  attention
  tensor
)

foreach(family IN LISTS families)
  string(APPEND includes "#include \"ops/${family}/${family}_ops.h\"\n")
  string(APPEND calls "  ${family}::addOps(registry);\n")
endforeach()
configure_file(ops.cpp.in ops.cpp @ONLY)

foreach(folder common gemm gpu ${families})
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(APPEND sources ${found})
  file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cu)
  list(APPEND gpu_sources ${found})
endforeach()

add_library(graft_kernels STATIC "${CMAKE_CURRENT_BINARY_DIR}/ops.cpp" ${sources})
if(NOT MSVC)
  # Without these, loops that compare or round floats are not vectorised. They change no result.
  target_compile_options(graft_kernels PRIVATE -fno-trapping-math -fno-math-errno)
endif()
target_precompile_headers(graft_kernels PRIVATE "${PROJECT_SOURCE_DIR}/include/graft/op.h" <cmath>)
target_link_libraries(graft_kernels PUBLIC graft_simd OnnxRuntime::headers)

# The CPU engine takes a few of graft_kernels' functions, and must not link a GPU's runtime for them.
add_library(graft_all_kernels INTERFACE)
target_link_libraries(graft_all_kernels INTERFACE graft_kernels)
if(NOT GRAFT_DEVICES STREQUAL "cpu")
  add_library(graft_gpu_kernels STATIC)
  graft_add_gpu_sources(graft_gpu_kernels ${gpu_sources})
  target_link_libraries(graft_gpu_kernels PUBLIC graft_headers)
  target_compile_definitions(graft_kernels PRIVATE
    $<TARGET_PROPERTY:graft_gpu_kernels,INTERFACE_COMPILE_DEFINITIONS>)
  target_link_libraries(graft_all_kernels INTERFACE graft_gpu_kernels)
endif()

graft_op_library(graft_ops entry.cpp)
target_link_libraries(graft_ops PRIVATE graft_all_kernels)
