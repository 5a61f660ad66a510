if(CMAKE_CROSSCOMPILING)
  include(target_python.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()
find_package(nanobind CONFIG REQUIRED)

# Debian's pyconfig.h includes one below /usr/include, where a compiler with its own sysroot does not look.
if(Python_INCLUDE_DIRS MATCHES "^/usr/include/")
  add_compile_options(-idirafter /usr/include)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  include(utf8_paths)
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)  # nanobind's own source is built here too
nanobind_add_module(graft_python STABLE_ABI NB_DOMAIN onnx_graft NB_SUPPRESS_WARNINGS native.cpp)
set_target_properties(graft_python PROPERTIES OUTPUT_NAME _native)
target_link_libraries(graft_python PRIVATE graft_report graft::graft)
