add_library(graft_kernels STATIC
  ops.cpp
  attention/deformable.cpp
  attention/dot_product.cpp
  attention/softmax.cpp
  common/contract.cpp
  common/gather.cpp
  common/gemm.cpp
  common/half.cpp
  common/layout.cpp
  common/resample.cpp
  common/rows.cpp
  deform/convolve.cpp
  deform/deform_conv.cpp
  deform/filters.cpp
  deform/strassen.cpp
  grid/grid_sample.cpp
  nms/batched_nms.cpp
  nms/candidates.cpp
  nms/deploy_nms.cpp
  nms/detection_nms.cpp
  nms/efficient_nms.cpp
  nms/gaussians.cpp
  nms/mmcv_nms.cpp
  nms/pairwise.cpp
  nms/rectangles.cpp
  nms/scan.cpp
  nms/selecting_nms.cpp
  nms/suppress.cpp
  roi/bins.cpp
  roi/feature_align.cpp
  roi/multi_level.cpp
  roi/pool.cpp
  roi/roi_align.cpp
  roi/separable.cpp
  tensor/bicubic.cpp
  tensor/indexing.cpp
  tensor/instance_norm.cpp
  tensor/moments.cpp
  tensor/running.cpp)
# Without these, loops that compare or round floats are not vectorised. They change no result.
target_compile_options(graft_kernels PRIVATE -fno-trapping-math -fno-math-errno)
target_precompile_headers(graft_kernels PRIVATE "${PROJECT_SOURCE_DIR}/include/graft/op.h" <cmath>)
target_link_libraries(graft_kernels PUBLIC graft_simd OnnxRuntime::headers)

graft_ort_library(graft_ops entry.cpp graft_kernels)
