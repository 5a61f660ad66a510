# `cmake --install` and CPack give the component "graft", and the wheel is the component "python".
find_program(GRAFT_PATCHELF patchelf REQUIRED)
file(REAL_PATH "${OnnxRuntime_LIBRARY}" ort)
cmake_path(GET ort PARENT_PATH ort_folder)
file(GLOB ort_providers "${ort_folder}/libonnxruntime_providers_*")
list(FILTER ort_providers EXCLUDE REGEX "_shared")

set(built_in "${GRAFT_FONT}" "${GRAFT_HIGHWAY_INCLUDE_DIR}/hwy/highway.h"
  "${OnnxRuntime_INCLUDE_DIR}/onnxruntime_c_api.h" "${FREETYPE_INCLUDE_DIR_ft2build}/ft2build.h" "${CLI11_DIR}/CLI11Config.cmake"
  "${nlohmann_json_DIR}/nlohmann_jsonConfig.cmake" "${GRAFT_UTF8_INCLUDE_DIR}/utf8.h")

function(graft_install component exclusion)
  set(part COMPONENT ${component} ${exclusion})
  set(binaries $<TARGET_FILE:graft> bin $<TARGET_FILE:graft_library> lib $<TARGET_FILE:graft_ops> lib
    $<TARGET_FILE:graft_engine> lib ${ARGN})
  list(JOIN binaries "]] [[" binaries)
  list(JOIN built_in "]] [[" credited)
  install(DIRECTORY "${PROJECT_BINARY_DIR}/share/graft" DESTINATION share ${part})
  install(FILES LICENSE DESTINATION share/doc/graft ${part})
  install(CODE "
    set(NM [[${CMAKE_NM}]])
    set(STRIP [[${CMAKE_STRIP}]])
    set(PATCHELF [[${GRAFT_PATCHELF}]])
    set(CMAKE_OBJDUMP [[${CMAKE_OBJDUMP}]])
    include([[${PROJECT_SOURCE_DIR}/cmake/bundle.cmake]])
    graft_bundle(BINARIES [[${binaries}]] CREDITED [[${credited}]])" ${part})
endfunction()

if(SKBUILD)
  graft_install(python EXCLUDE_FROM_ALL $<TARGET_FILE:graft_python> .)
endif()

# A GPU build of ORT stays where it is, with its providers.
if(ort_providers)
  graft_install(graft "")
  install(DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft" DESTINATION lib COMPONENT graft)
else()
  graft_install(graft "" "${ort}" lib/graft)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(graftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/graftConfig.cmake cmake/FindOnnxRuntime.cmake "${PROJECT_BINARY_DIR}/graftConfigVersion.cmake"
  DESTINATION lib/cmake/graft COMPONENT graft)
install(DIRECTORY include/graft DESTINATION include COMPONENT graft)
install(FILES README.md DESTINATION share/doc/graft COMPONENT graft)
install(DIRECTORY docs DESTINATION share/doc/graft COMPONENT graft)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME graft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
