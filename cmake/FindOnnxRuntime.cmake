# Finds ONNX Runtime under ONNXRUNTIME_DIR (a CMake or environment variable) or the prefix path.
#
#   OnnxRuntime::headers   the C API's headers; nothing of ours links the library
#   OnnxRuntime_LIBRARY    the library that `graft` loads unless it is told otherwise
set(_hints ${ONNXRUNTIME_DIR} $ENV{ONNXRUNTIME_DIR})
find_path(OnnxRuntime_INCLUDE_DIR onnxruntime_c_api.h HINTS ${_hints}
  PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session
                onnxruntime onnxruntime/core/session)
find_library(OnnxRuntime_LIBRARY onnxruntime HINTS ${_hints} PATH_SUFFIXES lib lib64)

if(OnnxRuntime_INCLUDE_DIR)
  file(STRINGS "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_c_api.h" _api REGEX "^#define ORT_API_VERSION")
  string(REGEX REPLACE "[^0-9]+([0-9]+).*" "1.\\1" OnnxRuntime_VERSION "${_api}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OnnxRuntime
  REQUIRED_VARS OnnxRuntime_LIBRARY OnnxRuntime_INCLUDE_DIR
  VERSION_VAR OnnxRuntime_VERSION
  REASON_FAILURE_MESSAGE "Set ONNXRUNTIME_DIR to the folder that holds its include/ and lib/.")

if(OnnxRuntime_FOUND AND NOT TARGET OnnxRuntime::headers)
  add_library(OnnxRuntime::headers INTERFACE IMPORTED)
  target_include_directories(OnnxRuntime::headers INTERFACE "${OnnxRuntime_INCLUDE_DIR}")
endif()
