# Installs a cross build. Its libraries are static ones from cmake/libraries, and its ORT is that of a wheel.
set(licences share/doc/graft/third-party)
cmake_path(GET OnnxRuntime_LIBRARY PARENT_PATH ort_folder)
get_filename_component(libraries "${ONNX_DIR}/../../.." ABSOLUTE)
cmake_path(GET GRAFT_HIGHWAY_INCLUDE_DIR PARENT_PATH environment)
set(credited ${header_only} "${environment}/include/fmt/format.h" "${environment}/include/upb/wire/reader.h")
list(JOIN credited "]] [[" credited)
set_target_properties(graft PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

function(graft_install)
  install(TARGETS graft graft_library graft_ops graft_engine
    RUNTIME DESTINATION bin ${ARGN} LIBRARY DESTINATION lib ${ARGN} ARCHIVE DESTINATION lib ${ARGN})
  graft_install_data(${ARGN})
  install(DIRECTORY "${libraries}/share/licenses/" DESTINATION ${licences} ${ARGN})
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/licences.cmake]])
    graft_copy_licences([[${environment}]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${licences}\" [[${credited}]])" ${ARGN})
  # Parts of the compiler's runtime are built in.
  if(MINGW)
    install(FILES /usr/share/doc/gcc-mingw-w64-base/copyright DESTINATION ${licences}/gcc ${ARGN})
    install(FILES /usr/share/doc/mingw-w64-common/copyright DESTINATION ${licences}/mingw-w64 ${ARGN})
  else()
    install(FILES /usr/share/doc/libstdc++6-arm64-cross/copyright DESTINATION ${licences}/gcc ${ARGN})
  endif()
endfunction()

if(SKBUILD)
  graft_install(COMPONENT python EXCLUDE_FROM_ALL)
  set_target_properties(graft_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  install(TARGETS graft_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endif()

graft_install(COMPONENT graft)
install(FILES "${OnnxRuntime_LIBRARY}" DESTINATION lib/graft COMPONENT graft)
install(FILES "${ort_folder}/../LICENSE" "${ort_folder}/../ThirdPartyNotices.txt"
  DESTINATION ${licences}/onnxruntime COMPONENT graft)
