cmake_minimum_required(VERSION 3.25)
project(graft VERSION 0.1.0 LANGUAGES C CXX)

option(GRAFT_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
set(GRAFT_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

# No fused multiply-add unless the source asks for one: every SIMD target must round alike.
add_compile_options(-Wall -Wextra $<$<CXX_COMPILER_ID:GNU>:-Wshadow> -Wno-missing-field-initializers
                    -ffp-contract=off)
if(GRAFT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${GRAFT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  # One runtime for a program and the libraries that it loads.
  add_link_options(-fsanitize=${GRAFT_SANITIZE} $<$<CXX_COMPILER_ID:Clang>:-shared-libsan>)
endif()

find_package(OnnxRuntime 1.17 REQUIRED)
find_package(OneDnn REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(Freetype REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)
find_path(GRAFT_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
find_path(GRAFT_EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(GRAFT_EXIF_LIBRARY exif REQUIRED)
find_file(GRAFT_FONT DejaVuSans.ttf PATH_SUFFIXES fonts share/fonts/truetype/dejavu REQUIRED
  DOC "The font that is built in for labels")

add_subdirectory(src)
if(GRAFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
