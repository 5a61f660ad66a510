add_subdirectory(cpu)

add_library(graft_backends STATIC node.cpp provider/provider.cpp provider/tensorrt.cpp settings.cpp)
target_link_libraries(graft_backends PUBLIC graft_cpu PRIVATE ${CMAKE_DL_LIBS})

graft_op_library(graft_engine entry.cpp)
target_link_libraries(graft_engine PRIVATE graft_backends)
graft_copy_onednn(graft_dnnl "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
add_dependencies(graft_engine graft_dnnl)
