# `cmake --install` and CPack give the component "graft", and the wheel is the component "python".
set(header_only "${GRAFT_FONT}" "${GRAFT_HIGHWAY_INCLUDE_DIR}/hwy/highway.h"
  "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_c_api.h" "${CLI11_DIR}/CLI11Config.cmake"
  "${nlohmann_json_DIR}/nlohmann_jsonConfig.cmake" "${GRAFT_UTF8_INCLUDE_DIR}/utf8.h")

function(graft_install_data)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/share/graft" DESTINATION share ${ARGN})
  install(FILES LICENSE DESTINATION share/doc/graft ${ARGN})
endfunction()

if(CMAKE_CROSSCOMPILING)
  include(cmake/install_cross.cmake)
elseif(NOT WIN32)
  include(cmake/install_native.cmake)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(graftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/graftConfig.cmake cmake/FindOnnxRuntime.cmake "${PROJECT_BINARY_DIR}/graftConfigVersion.cmake"
  DESTINATION lib/cmake/graft COMPONENT graft)
install(DIRECTORY include/graft DESTINATION include COMPONENT graft)
install(FILES README.md DESTINATION share/doc/graft COMPONENT graft)
install(DIRECTORY docs DESTINATION share/doc/graft COMPONENT graft)

if(PROJECT_IS_TOP_LEVEL)
  if(WIN32)
    set(CPACK_GENERATOR ZIP)
    set(CPACK_PACKAGE_FILE_NAME graft-${PROJECT_VERSION}-windows-x64)
  else()
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME graft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  endif()
  set(CPACK_STRIP_FILES ${CMAKE_CROSSCOMPILING})  # cmake/bundle.cmake strips a native build
  include(CPack)
endif()
