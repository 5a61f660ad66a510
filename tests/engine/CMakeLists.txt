# The tests of the kernels alone, for a cross build. make/arm-kernels.mk unpacks their libraries.
set(libraries "${PROJECT_SOURCE_DIR}/.deps/gtest-aarch64/usr")
add_executable(graft_kernel_tests EXCLUDE_FROM_ALL ../ops/gemm_test.cpp int8_kernels_test.cpp kernels_test.cpp)
target_include_directories(graft_kernel_tests PRIVATE ..)
target_include_directories(graft_kernel_tests SYSTEM PRIVATE "${libraries}/include")
target_compile_options(graft_kernel_tests PRIVATE -O1)
target_link_directories(graft_kernel_tests PRIVATE "${libraries}/lib" "${libraries}/lib/aarch64-linux-gnu")
target_link_libraries(graft_kernel_tests PRIVATE graft_cpu gtest_main gtest rapidcheck)
