# Toolchain file for the sanitized builds: the Clang in .deps/clang, on the libraries in .deps/build.
include("${CMAKE_CURRENT_LIST_DIR}/provisioned.cmake")
get_filename_component(GRAFT_CLANG "${GRAFT_DEPS}/../clang" ABSOLUTE)
set(CMAKE_CXX_COMPILER "${GRAFT_CLANG}/bin/clang++")
set(CMAKE_C_COMPILER "${GRAFT_CLANG}/bin/clang")
set(CMAKE_CXX_FLAGS_INIT "--no-default-config --gcc-toolchain=${GRAFT_DEPS} -Xclang -fno-pch-timestamp")
set(CMAKE_C_FLAGS_INIT "${CMAKE_CXX_FLAGS_INIT}")
set(CMAKE_SYSROOT "${GRAFT_DEPS}/${GRAFT_TRIPLE}/sysroot")
set(CMAKE_BUILD_RPATH "${GRAFT_DEPS}/lib;${GRAFT_CLANG}/lib/clang/22/lib/linux")
