# What find_package(graft) gives. After it, find_package(OnnxRuntime) works too.
#
#   graft::graft                 the C++ API, to link
#   graft::ops, graft::engine    the libraries that ORT loads; take their paths with $<TARGET_FILE:...>
#   graft::cli                   the command
get_filename_component(_graft_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")

if(NOT TARGET graft::graft)
  add_library(graft::graft SHARED IMPORTED)
  set_target_properties(graft::graft PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_graft_root}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20)
  if(WIN32)
    set_target_properties(graft::graft PROPERTIES
      IMPORTED_LOCATION "${_graft_root}/bin/graft.dll" IMPORTED_IMPLIB "${_graft_root}/lib/libgraft.dll.a")
  else()
    set_target_properties(graft::graft PROPERTIES
      IMPORTED_LOCATION "${_graft_root}/lib/libgraft.so" IMPORTED_SONAME libgraft.so)
  endif()
  foreach(_graft_name ops engine)
    add_library(graft::${_graft_name} MODULE IMPORTED)
    set(_graft_file libgraft_${_graft_name}.so)
    if(WIN32)
      set(_graft_file graft_${_graft_name}.dll)
    endif()
    set_target_properties(graft::${_graft_name} PROPERTIES IMPORTED_LOCATION "${_graft_root}/lib/${_graft_file}")
  endforeach()
  add_executable(graft::cli IMPORTED)
  set_target_properties(graft::cli PROPERTIES IMPORTED_LOCATION "${_graft_root}/bin/graft${CMAKE_EXECUTABLE_SUFFIX}")
endif()
unset(_graft_file)
unset(_graft_root)
