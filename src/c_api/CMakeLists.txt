# Part of libgraft; api/exports.map lists its functions.
add_library(graft_c_api OBJECT detector.cpp images.cpp library.cpp mask.cpp ocr.cpp status.cpp values.cpp)
target_link_libraries(graft_c_api PRIVATE graft_image)
target_compile_definitions(graft_c_api PRIVATE GRAFT_VERSION="${PROJECT_VERSION}")
set_target_properties(graft_c_api PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_sources(graft_library PRIVATE $<TARGET_OBJECTS:graft_c_api>)
