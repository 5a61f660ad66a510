# Finds oneDNN's threadpool build. Gives OneDnn::headers, and graft_copy_onednn(), which puts the
# library into a folder under a private name.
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

# oneDNN's OpenMP build has the same soname, and the host process may have loaded that. It may also
# have a libstdc++ that is too old, so the one beside oneDNN comes along.
function(graft_copy_onednn target folder)
  set(copy "${folder}/libgraft_dnnl.so")
  cmake_path(REPLACE_FILENAME OneDnn_LIBRARY libstdc++.so.6 OUTPUT_VARIABLE runtime)
  if(EXISTS "${runtime}")
    set(runtime_copy "${folder}/libgraft_stdc++.so")
    set(with_runtime
      COMMAND "${CMAKE_STRIP}" --strip-debug "${runtime}" -o "${runtime_copy}"
      COMMAND "${OneDnn_PATCHELF}" --set-soname libgraft_stdc++.so "${runtime_copy}"
      COMMAND "${OneDnn_PATCHELF}" --replace-needed libstdc++.so.6 libgraft_stdc++.so "${copy}")
  endif()
  add_custom_command(OUTPUT "${copy}" ${runtime_copy} DEPENDS "${OneDnn_LIBRARY}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${OneDnn_PATCHELF}" --set-soname libgraft_dnnl.so --output "${copy}" "${OneDnn_LIBRARY}"
    COMMAND "${OneDnn_PATCHELF}" --force-rpath --set-rpath "$ORIGIN" "${copy}"
    ${with_runtime})
  add_custom_target(${target} DEPENDS "${copy}")
endfunction()
