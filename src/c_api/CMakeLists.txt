add_library(graft_c_api OBJECT detector.cpp images.cpp library.cpp mask.cpp ocr.cpp status.cpp values.cpp)
target_link_libraries(graft_c_api PRIVATE graft_image)
target_compile_definitions(graft_c_api PRIVATE GRAFT_VERSION="${PROJECT_VERSION}"
  "$<$<PLATFORM_ID:Windows>:GRAFT_C_EXPORT=__declspec(dllexport)>")
set_target_properties(graft_c_api PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(WIN32)
  # graft.dll has the C API alone.
  add_library(graft_c SHARED $<TARGET_OBJECTS:graft_c_api>)
  set_target_properties(graft_c PROPERTIES OUTPUT_NAME graft PREFIX "" PDB_NAME graft_c)
  target_link_libraries(graft_c PRIVATE graft_api)
  add_dependencies(graft_c graft_engine graft_ops)
else()
  target_sources(graft_library PRIVATE $<TARGET_OBJECTS:graft_c_api>)
endif()
