# Graft keeps paths in UTF-8 strings. MinGW's libstdc++ gives path::string() as UTF-8, but before
# GCC 12.3 it reads a string in the C locale (GCC bug 95048). This puts a copy of that header, with
# the conversion of later versions, before the compiler's own.
block()
  find_file(header bits/fs_path.h PATHS ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES}
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
  file(READ "${header}" text)
  string(REPLACE "_UCvt : std::codecvt<wchar_t, char, std::mbstate_t>"
                 "_UCvt : std::codecvt_utf8_utf16<wchar_t>" text "${text}")
  set(folder "${PROJECT_BINARY_DIR}/utf8_paths")
  file(WRITE "${folder}/fs_path.new" "${text}")
  file(MAKE_DIRECTORY "${folder}/bits")
  file(COPY_FILE "${folder}/fs_path.new" "${folder}/bits/fs_path.h" ONLY_IF_DIFFERENT)
  include_directories(BEFORE SYSTEM "${folder}")
endblock()
