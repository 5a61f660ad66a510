# How Graft's own source is compiled.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

# No fused multiply-add unless the source asks for one: every SIMD target and GPU must round alike.
if(MSVC)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:/W3;/permissive-;/utf-8;/bigobj;/fp:precise>")
else()
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off>"
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wshadow>)
endif()
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
string(APPEND CMAKE_HIP_FLAGS " -ffp-contract=off")
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC does not align the stack of Windows for AVX.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()

set(GRAFT_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
if(GRAFT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${GRAFT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_compile_definitions(GRAFT_SANITIZED)
  add_compile_definitions(GRAFT_SIMD_WITHOUT=HWY_SSE4)  # it touches the same memory as the baseline
  # One runtime for a program and the libraries that it loads.
  add_link_options(-fsanitize=${GRAFT_SANITIZE} $<$<CXX_COMPILER_ID:Clang>:-shared-libsan>)
endif()
