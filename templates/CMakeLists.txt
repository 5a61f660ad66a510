# What `graft new-op` copies: the project, with the kit and ORT's C headers inside it.
function(graft_template_files from to)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${from}" ${ARGN})
  list(FILTER files EXCLUDE REGEX "__pycache__")
  foreach(file IN LISTS files)
    set(copy "${PROJECT_BINARY_DIR}/share/graft/new-op/${to}/${file}")
    cmake_path(NORMAL_PATH copy)
    add_custom_command(OUTPUT "${copy}" DEPENDS "${from}/${file}" COMMENT ""
      COMMAND "${CMAKE_COMMAND}" -E copy "${from}/${file}" "${copy}")
    list(APPEND copies "${copy}")
  endforeach()
  set(copies "${copies}" PARENT_SCOPE)
endfunction()

set(headers "${PROJECT_SOURCE_DIR}/include")
graft_template_files("${CMAKE_CURRENT_SOURCE_DIR}/new-op" . "new-op/*")
graft_template_files("${headers}" kit/include "${headers}/op.h" "${headers}/half.h" "${headers}/graft/op/*")
graft_template_files("${PROJECT_SOURCE_DIR}/cmake" kit/cmake "${PROJECT_SOURCE_DIR}/cmake/Graft*.cmake")
graft_template_files("${OnnxRuntime_INCLUDE_DIR}" kit/include
  "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_c_api.h" "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_ep_c_api.h"
  "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_error_code.h")
add_custom_target(graft_templates DEPENDS ${copies})
add_dependencies(graft graft_templates)

# So that the template is compiled and linted with the rest.
add_library(graft_template_check OBJECT EXCLUDE_FROM_ALL new-op/src/op.cpp)
target_link_libraries(graft_template_check PRIVATE graft_headers OnnxRuntime::headers)
