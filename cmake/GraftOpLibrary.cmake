# A library for ORT must load into any process: one exported symbol, no C++ runtime from outside, and
# no unloading while ORT may still hold the ops. Graft and the projects of `graft new-op` share this.
#
#   graft_op_library(NAME SOURCE...)
include_guard()

function(graft_op_library name)
  add_library(${name} MODULE ${ARGN})
  if(MINGW)
    set_target_properties(${name} PROPERTIES PREFIX "")
    target_link_options(${name} PRIVATE -static)
  elseif(NOT WIN32 AND NOT APPLE)
    set(exports "${CMAKE_CURRENT_BINARY_DIR}/exports.map")
    file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: RegisterCustomOps; local: *; };\n")
    target_link_options(${name} PRIVATE
      "LINKER:--version-script=${exports}" LINKER:--as-needed LINKER:--gc-sections
      LINKER:-z,nodelete LINKER:-z,defs)
    if(NOT GRAFT_SANITIZE)
      target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc)
    endif()
  endif()
endfunction()
