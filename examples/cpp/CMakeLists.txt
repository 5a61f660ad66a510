# A project of its own: cmake -B build -DCMAKE_PREFIX_PATH=<Graft's folder> -DONNXRUNTIME_DIR=<ORT's SDK>
cmake_minimum_required(VERSION 3.16)
project(graft_examples LANGUAGES CXX)

find_package(graft 0.1 REQUIRED)
add_executable(detect detect.cpp)
target_link_libraries(detect PRIVATE graft::graft)

# This one links only ONNX Runtime, which loads Graft's libraries.
find_package(OnnxRuntime 1.17)
if(OnnxRuntime_FOUND)
  add_executable(plain_ort plain_ort.cpp)
  target_compile_features(plain_ort PRIVATE cxx_std_17)
  target_link_libraries(plain_ort PRIVATE OnnxRuntime::headers "${OnnxRuntime_LIBRARY}")
  target_compile_definitions(plain_ort PRIVATE
    GRAFT_OPS="$<TARGET_FILE:graft::ops>" GRAFT_ENGINE="$<TARGET_FILE:graft::engine>")
endif()
