add_library(graft_backends STATIC node.cpp provider/provider.cpp provider/tensorrt.cpp settings.cpp)
target_link_libraries(graft_backends PUBLIC graft_headers OnnxRuntime::headers PRIVATE ${CMAKE_DL_LIBS})

graft_ort_library(graft_engine entry.cpp graft_backends)
