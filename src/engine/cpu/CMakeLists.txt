add_library(graft_cpu_kernels STATIC
  kernels/amx_conv.cpp
  kernels/amx_gemm.cpp
  kernels/attention.cpp
  kernels/batched_matmul.cpp
  kernels/copy.cpp
  kernels/depth_first.cpp
  kernels/depthwise.cpp
  kernels/elementwise.cpp
  kernels/epilogue.cpp
  kernels/gather.cpp
  kernels/generic_ops.cpp
  kernels/grid_sample.cpp
  kernels/igemm_conv.cpp
  kernels/int8/amx.cpp
  kernels/int8/bytes.cpp
  kernels/int8/dense.cpp
  kernels/int8/depthwise.cpp
  kernels/int8/gemm.cpp
  kernels/int8/neon_gemm.cpp
  kernels/int8/pack_inputs.cpp
  kernels/int8/range.cpp
  kernels/int8/requantise.cpp
  kernels/int8/sums_to_bytes.cpp
  kernels/layer_norm.cpp
  kernels/loop_nest.cpp
  kernels/map.cpp
  kernels/memory.cpp
  kernels/moments.cpp
  kernels/nchw_conv.cpp
  kernels/online_softmax.cpp
  kernels/pool.cpp
  kernels/recurrent.cpp
  kernels/reduce.cpp
  kernels/resize.cpp
  kernels/rotary.cpp
  kernels/scan.cpp
  kernels/small_depthwise.cpp
  kernels/tensor.cpp
  kernels/thread_team.cpp
  kernels/threads.cpp
  kernels/top_class.cpp
  kernels/transposed_conv.cpp
  kernels/winograd.cpp)
# Without FMA, SSE4 has nothing for these kernels that the baseline lacks.
target_compile_definitions(graft_cpu_kernels PRIVATE GRAFT_SIMD_WITHOUT=HWY_SSE4)
if(NOT MSVC)
  # Without these, loops that compare or round floats are not vectorised. They change no result.
  target_compile_options(graft_cpu_kernels PRIVATE -fno-trapping-math -fno-math-errno)
endif()
target_precompile_headers(graft_cpu_kernels PRIVATE "${PROJECT_SOURCE_DIR}/include/graft/op.h" <cmath>)
target_link_libraries(graft_cpu_kernels PUBLIC graft_kernels)

add_library(graft_cpu STATIC
  layers/amx.cpp
  layers/col2im.cpp
  layers/dense.cpp
  layers/depthwise.cpp
  layers/filter.cpp
  layers/int8.cpp
  layers/method.cpp
  layers/nchw.cpp
  layers/transposed.cpp
  layers/weights.cpp
  ops/activations.cpp
  ops/arithmetic.cpp
  ops/attention.cpp
  ops/concat.cpp
  ops/convolutions.cpp
  ops/gather.cpp
  ops/logic.cpp
  ops/matmul.cpp
  ops/normalisations.cpp
  ops/op.cpp
  ops/pooling.cpp
  ops/quantisation.cpp
  ops/recurrent.cpp
  ops/reductions.cpp
  ops/resizing.cpp
  ops/sampling.cpp
  ops/scans.cpp
  ops/shapes.cpp
  ops/shared.cpp
  ops/top_class.cpp
  ops/views.cpp
  passes/around_attention.cpp
  passes/attention.cpp
  passes/bf16.cpp
  passes/depth_first.cpp
  passes/epilogues.cpp
  passes/gated_activations.cpp
  passes/hoist.cpp
  passes/identities.cpp
  passes/int8_graph.cpp
  passes/int8_layers.cpp
  passes/int8_tables.cpp
  passes/norms.cpp
  passes/rewriter.cpp
  passes/top_class.cpp
  plan/constant.cpp
  plan/plan.cpp
  plan/planner.cpp
  plan/program.cpp
  plan/read.cpp
  plan/schedule.cpp
  plan/subgraph.cpp
  plan/view.cpp
  backend.cpp
  caches.cpp
  profile.cpp)
target_precompile_headers(graft_cpu PRIVATE "${PROJECT_SOURCE_DIR}/include/graft/op/base.h" <algorithm>
  <cmath> <deque> <filesystem> <functional> <list> <map> <memory> <mutex> <optional> <ranges> <span>)
target_link_libraries(graft_cpu PUBLIC graft_cpu_kernels PRIVATE graft_wire)
if(GRAFT_SANITIZE)
  target_compile_options(graft_cpu PRIVATE -O0)
endif()
set_target_properties(graft_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
