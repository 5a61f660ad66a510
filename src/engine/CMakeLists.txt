add_library(graft_wire STATIC cpu/plan/wire.cpp)
target_link_libraries(graft_wire PRIVATE graft_headers $<TARGET_NAME_IF_EXISTS:protobuf::libupb>)

add_subdirectory(cpu)

add_library(graft_backends STATIC node.cpp provider/cache.cpp provider/cuda_stream.cpp
  provider/subgraph_types.cpp provider/nested_session.cpp provider/provider.cpp provider/tensorrt.cpp settings.cpp)
set_target_properties(graft_backends PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(graft_backends PUBLIC graft_cpu PRIVATE graft_wire ${CMAKE_DL_LIBS})

graft_op_library(graft_engine entry.cpp)
target_link_libraries(graft_engine PRIVATE graft_backends)
