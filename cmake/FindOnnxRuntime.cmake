# Finds ONNX Runtime under ONNXRUNTIME_DIR (a CMake or environment variable), else on the prefix path.
# That may name an official archive, a RapidOCR tree, a conda or Python environment, an unpacked wheel
# or NuGet package, or the library. The SDKs' own CMake files are not read: several name folders that
# they do not have.
#
#   OnnxRuntime::headers      the C API's headers; nothing of ours links the library
#   OnnxRuntime_LIBRARY       the shared library or DLL
#   OnnxRuntime_VERSION       of the library, or else of the headers
#
# A wheel has no headers. They then come from OnnxRuntime_INCLUDE_DIR or the prefix path; those of any
# release from 1.17 on will do.
set(_ort_root "${ONNXRUNTIME_DIR}")
if(NOT _ort_root)
  set(_ort_root "$ENV{ONNXRUNTIME_DIR}")
endif()

set(_ort_system linux)
set(_ort_tree linux)
set(_ort_part Linux)
set(_ort_name "libonnxruntime.so*")
if(WIN32)
  set(_ort_system win)
  set(_ort_tree windows-x64)
  set(_ort_part Windows)
  set(_ort_name onnxruntime.dll)
endif()
set(_ort_processor x64)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(_ort_processor arm64)
endif()

# src/runtime/sdk.cpp has the same list.
set(_ort_folders . lib lib64 bin Library/bin ${_ort_tree}/lib onnxruntime-gpu/${_ort_tree}/lib
  capi onnxruntime/capi Lib/site-packages/onnxruntime/capi
  "lib/python3*/site-packages/onnxruntime/capi" runtimes/${_ort_system}-${_ort_processor}/native)
set(_ort_header_folders include include/onnxruntime include/onnxruntime/core/session
  build/native/include buildTransitive/native/include onnxruntime onnxruntime/core/session)

if(_ort_root)
  cmake_path(ABSOLUTE_PATH _ort_root BASE_DIRECTORY "${CMAKE_SOURCE_DIR}" NORMALIZE)
  # NuGet's .Gpu package holds nothing; the one for each system lies beside it.
  string(TOLOWER ${_ort_part} _ort_lower)
  string(REPLACE "OnnxRuntime.Gpu" "OnnxRuntime.Gpu.${_ort_part}" _ort_beside "${_ort_root}")
  string(REPLACE "onnxruntime.gpu" "onnxruntime.gpu.${_ort_lower}" _ort_beside "${_ort_beside}")
  set(_ort_files "")
  if(EXISTS "${_ort_root}" AND NOT IS_DIRECTORY "${_ort_root}")
    set(_ort_files "${_ort_root}")
  endif()
  foreach(root "${_ort_root}" "${_ort_beside}")
    foreach(folder IN LISTS _ort_folders)
      file(GLOB _ort_found "${root}/${folder}/${_ort_name}")
      list(APPEND _ort_files ${_ort_found})
    endforeach()
  endforeach()
  set(OnnxRuntime_LIBRARY OnnxRuntime_LIBRARY-NOTFOUND)
  if(_ort_files)
    list(GET _ort_files 0 OnnxRuntime_LIBRARY)
    cmake_path(NORMAL_PATH OnnxRuntime_LIBRARY)
  endif()
elseif(WIN32)
  find_file(OnnxRuntime_LIBRARY onnxruntime.dll PATH_SUFFIXES bin lib NO_SYSTEM_ENVIRONMENT_PATH)
else()
  find_library(OnnxRuntime_LIBRARY onnxruntime)
endif()

# Its own headers come first. These searches are not cached, so they follow ONNXRUNTIME_DIR.
if(OnnxRuntime_LIBRARY)
  cmake_path(GET OnnxRuntime_LIBRARY PARENT_PATH _ort_home)
  unset(_ort_headers)
  find_path(_ort_headers onnxruntime_c_api.h PATHS "${_ort_home}/.." "${_ort_home}/../../.."
    PATH_SUFFIXES ${_ort_header_folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(_ort_headers)
    cmake_path(SET OnnxRuntime_INCLUDE_DIR NORMALIZE "${_ort_headers}")
  endif()
endif()
find_path(OnnxRuntime_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES ${_ort_header_folders}
  NO_CMAKE_FIND_ROOT_PATH NO_CACHE)

file(GLOB _ort_names "${OnnxRuntime_LIBRARY}*")
if(OnnxRuntime_LIBRARY AND _ort_names MATCHES "\\.so\\.(1\\.[0-9]+\\.[0-9]+)")
  set(OnnxRuntime_VERSION "${CMAKE_MATCH_1}")
elseif(OnnxRuntime_INCLUDE_DIR)
  file(STRINGS "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_c_api.h" _ort_api REGEX "^#define ORT_API_VERSION")
  string(REGEX REPLACE "[^0-9]+([0-9]+).*" "1.\\1" OnnxRuntime_VERSION "${_ort_api}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OnnxRuntime
  REQUIRED_VARS OnnxRuntime_LIBRARY OnnxRuntime_INCLUDE_DIR
  VERSION_VAR OnnxRuntime_VERSION
  REASON_FAILURE_MESSAGE
    "Set ONNXRUNTIME_DIR to its folder. A wheel has no headers: set OnnxRuntime_INCLUDE_DIR too.")

if(OnnxRuntime_FOUND AND NOT TARGET OnnxRuntime::headers)
  add_library(OnnxRuntime::headers INTERFACE IMPORTED)
  target_include_directories(OnnxRuntime::headers INTERFACE "${OnnxRuntime_INCLUDE_DIR}")
endif()
