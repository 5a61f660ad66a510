# The part of `cmake --install` that makes an installation stand alone, wherever it is moved.
include("${CMAKE_CURRENT_LIST_DIR}/licences.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/private_copy.cmake")
if(POLICY CMP0207)
  cmake_policy(SET CMP0207 NEW)
endif()

# BINARIES are pairs of a built file and its folder below the prefix. What they need from outside the
# system's folders comes along as private copies. CREDITED names files that are built in or copied too.
function(graft_bundle)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "BINARIES;CREDITED")
  get_filename_component(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  set(built)
  set(users)
  while(arg_BINARIES)
    list(POP_FRONT arg_BINARIES file folder)
    cmake_path(GET file FILENAME name)
    cmake_path(SET copy NORMALIZE "${root}/${folder}/${name}")
    file(MAKE_DIRECTORY "${root}/${folder}")
    file(REMOVE "${copy}")
    graft_run("${STRIP}" --strip-unneeded "${file}" -o "${copy}")
    list(APPEND built "${file}")
    list(APPEND users "${copy}")
  endwhile()

  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${built} RESOLVED_DEPENDENCIES_VAR needed
    PRE_EXCLUDE_REGEXES "^lib(graft|gcc_s|c|m|dl|rt|pthread)\\.so" "^ld-linux"
    POST_EXCLUDE_REGEXES "^/(usr/)?lib")
  graft_private_copy(FOLDER "${root}/lib/graft" LIBRARIES ${needed} USERS ${users}
    SEARCH "${root}/lib" "${root}/lib/graft")

  if(needed)
    list(GET needed 0 first)
    get_filename_component(environment "${first}/../.." ABSOLUTE)
    graft_copy_licences("${environment}" "${root}/share/doc/graft/third-party" ${needed} ${built} ${arg_CREDITED})
  endif()
endfunction()
