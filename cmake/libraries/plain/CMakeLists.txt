# The libraries whose own build does not serve: Debian's zlib lacks its files for Windows, libexif has only
# Autotools, and Graft needs a few files of Abseil. fmt and miniz are headers alone.
cmake_minimum_required(VERSION 3.25)
project(graft_plain_libraries LANGUAGES C CXX)

file(GLOB sources "${SOURCES}/zlib/*.c")
add_library(z ${sources})
target_compile_definitions(z PRIVATE HAVE_UNISTD_H)
install(FILES "${SOURCES}/zlib/zlib.h" "${SOURCES}/zlib/zconf.h" TYPE INCLUDE)

file(GLOB_RECURSE sources "${SOURCES}/libexif/libexif/*.c")
add_library(exif ${sources})
file(CONFIGURE OUTPUT config.h CONTENT "#define GETTEXT_PACKAGE \"libexif\"\n#define LOCALEDIR \"\"\n")
file(CONFIGURE OUTPUT libexif/_stdint.h CONTENT "#include <stdint.h>\n")
target_include_directories(exif PRIVATE "${SOURCES}/libexif" "${PROJECT_BINARY_DIR}")
install(DIRECTORY "${SOURCES}/libexif/libexif" "${PROJECT_BINARY_DIR}/libexif" TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(TARGETS z exif)

set(sources base/internal/raw_logging.cc base/internal/throw_delegate.cc numeric/int128.cc strings/ascii.cc
  strings/charconv.cc strings/escaping.cc strings/internal/charconv_bigint.cc strings/internal/charconv_parse.cc
  strings/internal/escaping.cc strings/internal/memutil.cc strings/internal/utf8.cc strings/match.cc strings/numbers.cc
  strings/str_cat.cc strings/str_replace.cc strings/str_split.cc strings/string_view.cc)
list(TRANSFORM sources PREPEND "${SOURCES}/abseil/absl/")
add_library(strings ${sources})
set_target_properties(strings PROPERTIES OUTPUT_NAME absl_strings)
target_include_directories(strings PRIVATE "${SOURCES}/abseil")
install(DIRECTORY "${SOURCES}/abseil/absl" TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.inc)

add_library(fmt INTERFACE)
target_compile_definitions(fmt INTERFACE FMT_HEADER_ONLY)
install(DIRECTORY "${HEADERS}/fmt" TYPE INCLUDE)

add_library(miniz INTERFACE)
# As definitions of the target, these would keep other rooms from sharing the precompiled header.
file(CONFIGURE OUTPUT miniz.h CONTENT "#define MINIZ_NO_STDIO\n#define MINIZ_NO_ZLIB_APIS\n#include \"miniz/miniz.h\"\n")
install(FILES "${PROJECT_BINARY_DIR}/miniz.h" TYPE INCLUDE)
install(FILES "${SOURCES}/miniz/miniz.h" DESTINATION include/miniz)

function(package name target)
  install(TARGETS ${target} EXPORT ${name}Config INCLUDES DESTINATION include)
  install(EXPORT ${name}Config NAMESPACE ${name}:: DESTINATION lib/cmake/${name})
endfunction()
package(absl strings)
package(fmt fmt)
package(miniz miniz)
