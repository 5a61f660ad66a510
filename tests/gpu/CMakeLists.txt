# The GPU kernels' own test and benchmark. As a project of its own it needs only nvcc or hipcc:
#
#   cmake -S tests/gpu -B build/gpu-test -DGRAFT_DEVICES="cuda;emulator"
cmake_minimum_required(VERSION 3.25)

if(NOT TARGET graft_gpu_kernels)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  project(graft_gpu_test LANGUAGES CXX)
  cmake_path(SET root NORMALIZE "${PROJECT_SOURCE_DIR}/../..")
  include("${root}/cmake/options.cmake")
  include("${root}/cmake/GraftDevices.cmake")
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)  # for compute-sanitizer
  file(GLOB sources CONFIGURE_DEPENDS "${root}/src/ops/*/*.cu")
  add_library(graft_gpu_kernels STATIC)
  graft_add_gpu_sources(graft_gpu_kernels ${sources})
  target_include_directories(graft_gpu_kernels PUBLIC "${root}/include" "${root}/src")
endif()

add_executable(graft_gpu_test cases.cpp main.cpp nms_cases.cpp trial.cpp)
graft_add_gpu_sources(graft_gpu_test machine.cu)
target_link_libraries(graft_gpu_test PRIVATE graft_gpu_kernels)

if(TARGET graft_tests)
  target_sources(graft_tests PRIVATE limits_test.cpp primitives_test.cpp)
endif()
