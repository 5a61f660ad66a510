cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(template_op_library LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
include(kit/cmake/GraftDevices.cmake)
include(kit/cmake/GraftOpLibrary.cmake)

graft_op_library(op src/op.cpp)
graft_add_gpu_sources(op src/op.cu)
target_include_directories(op SYSTEM PRIVATE kit/include)
set_target_properties(op PROPERTIES
  OUTPUT_NAME template_op LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
if(NOT MSVC)
  # Without the last two, loops that compare or round floats are not vectorised.
  target_compile_options(op PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-trapping-math;-fno-math-errno>")
endif()
