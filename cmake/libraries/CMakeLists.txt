# Builds the libraries of the `graft` command for a cross compiler, as static ones.
# make/cross-packages.mk fetches their source into SOURCES, and gives the toolchain file.
cmake_minimum_required(VERSION 3.25)
project(graft_libraries LANGUAGES NONE)
include(ExternalProject)

# The size of the code matters more than its speed, but for the codecs.
set(common
  "-DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}" "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
  "-DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_MESSAGE=NEVER
  "-DCMAKE_FIND_ROOT_PATH=${CMAKE_INSTALL_PREFIX}" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
  -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY
  -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_TESTING=OFF
  "-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG" "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG"
  -DCMAKE_CXX_STANDARD=17 -DCMAKE_POLICY_VERSION_MINIMUM=3.10 --log-level=WARNING -Wno-unused-cli -Wno-author)

function(library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FOLDER "NEEDS;OPTIONS")
  if(NOT arg_FOLDER)
    set(arg_FOLDER "${SOURCES}/${name}")
  endif()
  ExternalProject_Add(${name} SOURCE_DIR "${arg_FOLDER}" PREFIX ${name} DEPENDS ${arg_NEEDS}
    CMAKE_ARGS ${common} ${arg_OPTIONS} USES_TERMINAL_BUILD ON)
endfunction()

find_program(PROTOC protoc REQUIRED)
library(protobuf OPTIONS -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_BUILD_PROTOC_BINARIES=OFF -Dprotobuf_WITH_ZLIB=OFF)
library(onnx NEEDS protobuf OPTIONS "-DProtobuf_PROTOC_EXECUTABLE=${PROTOC}" -DONNX_USE_UNITY_BUILD=ON
  $<$<BOOL:${WIN32}>:-DCMAKE_CXX_FLAGS=-Wa,-mbig-obj>)
library(plain FOLDER "${CMAKE_CURRENT_SOURCE_DIR}/plain" OPTIONS "-DSOURCES=${SOURCES}" "-DHEADERS=${HEADERS}")
ExternalProject_Add_StepDependencies(plain build "${CMAKE_CURRENT_SOURCE_DIR}/plain/CMakeLists.txt")
library(yaml-cpp OPTIONS -DYAML_CPP_BUILD_TOOLS=OFF -DYAML_CPP_BUILD_CONTRIB=OFF -DCMAKE_UNITY_BUILD=ON)
library(pugixml)
library(simdjson OPTIONS "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG" -DSIMDJSON_DEVELOPER_MODE=OFF)
library(freetype OPTIONS -DFT_DISABLE_BROTLI=ON -DFT_DISABLE_BZIP2=ON -DFT_DISABLE_HARFBUZZ=ON -DFT_DISABLE_PNG=ON
  -DFT_DISABLE_ZLIB=ON)
library(libjpeg-turbo OPTIONS -DENABLE_SHARED=OFF -DREQUIRE_SIMD=ON -DWITH_TURBOJPEG=OFF
  -DCMAKE_INSTALL_LIBDIR:PATH=lib)
library(libpng1.6 NEEDS plain OPTIONS -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_TOOLS=OFF)
library(tiff NEEDS plain libjpeg-turbo OPTIONS -Djpeg=ON -Dcxx=OFF -Dwebp=OFF -Dtiff-contrib=OFF -Dtiff-docs=OFF
  -Dtiff-tests=OFF -Dtiff-tools=OFF -DCMAKE_REQUIRED_LIBRARIES=m)
set(programs ANIM_UTILS CWEBP DWEBP EXTRAS GIF2WEBP IMG2WEBP LIBWEBPMUX VWEBP WEBPINFO WEBPMUX)
list(TRANSFORM programs REPLACE "(.+)" "-DWEBP_BUILD_\\1=OFF")
library(libwebp OPTIONS ${programs})

# The licences go along into Graft's packages.
file(GLOB folders RELATIVE "${SOURCES}" "${SOURCES}/*")
foreach(name IN LISTS folders)
  file(GLOB texts LIST_DIRECTORIES false "${SOURCES}/${name}/LICENSE*" "${SOURCES}/${name}/COPYING*"
    "${SOURCES}/${name}/NOTICE" "${SOURCES}/${name}/debian/copyright")
  file(COPY ${texts} DESTINATION "${CMAKE_INSTALL_PREFIX}/share/licenses/${name}")
endforeach()
