# Finds oneDNN's threadpool build. Gives OneDnn::headers, and graft_copy_onednn(), which puts the
# library into a folder under private names. That takes patchelf 0.18 or later.
find_path(OneDnn_INCLUDE_DIR oneapi/dnnl/dnnl_threadpool.h)
find_library(OneDnn_LIBRARY dnnl)
find_program(OneDnn_PATCHELF patchelf)
if(OneDnn_INCLUDE_DIR)
  file(STRINGS "${OneDnn_INCLUDE_DIR}/oneapi/dnnl/dnnl_config.h" OneDnn_THREADPOOL_BUILD
    REGEX "define DNNL_CPU_RUNTIME DNNL_RUNTIME_THREADPOOL")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OneDnn
  REQUIRED_VARS OneDnn_LIBRARY OneDnn_INCLUDE_DIR OneDnn_THREADPOOL_BUILD OneDnn_PATCHELF)

if(OneDnn_FOUND AND NOT TARGET OneDnn::headers)
  add_library(OneDnn::headers INTERFACE IMPORTED)
  target_include_directories(OneDnn::headers INTERFACE "${OneDnn_INCLUDE_DIR}")
endif()

function(graft_copy_onednn target folder)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/private_copy.cmake")
  add_custom_command(OUTPUT "${folder}/libgraft_dnnl.so" DEPENDS "${OneDnn_LIBRARY}" "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DLIBRARY=${OneDnn_LIBRARY}" "-DFOLDER=${folder}" "-DNM=${CMAKE_NM}"
            "-DSTRIP=${CMAKE_STRIP}" "-DPATCHELF=${OneDnn_PATCHELF}" -P "${script}")
  add_custom_target(${target} DEPENDS "${folder}/libgraft_dnnl.so")
endfunction()
