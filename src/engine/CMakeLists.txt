add_library(graft_wire STATIC cpu/plan/wire.cpp)
target_link_libraries(graft_wire PRIVATE graft_headers)
if(TARGET protobuf::libupb)
  target_link_libraries(graft_wire PRIVATE protobuf::libupb)
else()
  find_path(GRAFT_UPB_DIR upb/wire/reader.c PATHS "${PROJECT_SOURCE_DIR}/.deps/upb" NO_CMAKE_FIND_ROOT_PATH
    DOC "The source of protobuf 35, for a build without libupb")
  if(GRAFT_UPB_DIR)
    target_sources(graft_wire PRIVATE "${GRAFT_UPB_DIR}/upb/wire/reader.c"
      "${GRAFT_UPB_DIR}/upb/wire/eps_copy_input_stream.c")
    target_include_directories(graft_wire SYSTEM BEFORE PRIVATE "${GRAFT_UPB_DIR}")
    target_compile_definitions(graft_wire PRIVATE NDEBUG)
  elseif(NOT GRAFT_OPS_ONLY)
    message(FATAL_ERROR "The engine needs upb, and this protobuf has no libupb. Run `make .deps/upb`, or set GRAFT_UPB_DIR.")
  endif()
endif()

add_subdirectory(cpu)

add_library(graft_backends STATIC node.cpp paths.cpp provider/cache.cpp provider/cuda_stream.cpp
  provider/subgraph_types.cpp provider/nested_session.cpp provider/provider.cpp provider/tensorrt.cpp settings.cpp)
set_target_properties(graft_backends PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(graft_backends PUBLIC graft_cpu PRIVATE graft_wire ${CMAKE_DL_LIBS})

graft_op_library(graft_engine entry.cpp)
target_link_libraries(graft_engine PRIVATE graft_backends)
