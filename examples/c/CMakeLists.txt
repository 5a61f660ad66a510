# A project of its own: cmake -B build -DCMAKE_PREFIX_PATH=<Graft's folder>
cmake_minimum_required(VERSION 3.16)
project(graft_c_examples LANGUAGES C)

find_package(graft 0.1 REQUIRED)
foreach(name detect ocr)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE graft::graft)
endforeach()
