# Installs the binaries with private copies of the shared libraries that they were built on.
find_program(GRAFT_PATCHELF patchelf REQUIRED)
file(REAL_PATH "${OnnxRuntime_LIBRARY}" ort)
cmake_path(GET ort PARENT_PATH ort_folder)
file(GLOB ort_providers "${ort_folder}/libonnxruntime_providers_*")
list(FILTER ort_providers EXCLUDE REGEX "_shared")

set(built_in ${header_only} "${FREETYPE_INCLUDE_DIR_ft2build}/ft2build.h")

function(graft_install component exclusion)
  set(part COMPONENT ${component} ${exclusion})
  set(binaries $<TARGET_FILE:graft> bin $<TARGET_FILE:graft_library> lib $<TARGET_FILE:graft_ops> lib
    $<TARGET_FILE:graft_engine> lib ${ARGN})
  list(JOIN binaries "]] [[" binaries)
  list(JOIN built_in "]] [[" credited)
  graft_install_data(${part})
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
