# Copies oneDNN into FOLDER so that it shares nothing with the host process, which may have another
# oneDNN under the same soname, and a libstdc++ that is too old. The libstdc++ beside LIBRARY comes
# along. A private soname is not enough: two C++ runtimes would still share their unique symbols, and
# mix up their locales. So each symbol that these files define gets the prefix "graft_".
#
# cmake -DLIBRARY=... -DFOLDER=... -DNM=... -DSTRIP=... -DPATCHELF=... -P private_copy.cmake
function(run)
  execute_process(COMMAND ${ARGV} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(work "${FOLDER}/private_copy")
file(MAKE_DIRECTORY "${work}")
set(names libgraft_dnnl.so)
run("${STRIP}" --strip-debug "${LIBRARY}" -o "${work}/libgraft_dnnl.so")
cmake_path(REPLACE_FILENAME LIBRARY libstdc++.so.6 OUTPUT_VARIABLE runtime)
if(EXISTS "${runtime}")
  list(PREPEND names libgraft_stdc++.so)
  run("${STRIP}" --strip-debug "${runtime}" -o "${work}/libgraft_stdc++.so")
  run("${PATCHELF}" --replace-needed libstdc++.so.6 libgraft_stdc++.so "${work}/libgraft_dnnl.so")
endif()

set(symbols)
foreach(name IN LISTS names)
  run("${NM}" --dynamic --defined-only "${work}/${name}")
  string(REGEX MATCHALL " [B-Za-z] [^@\n]+" found "${output}")  # A is the name of a version
  list(APPEND symbols ${found})
endforeach()
list(TRANSFORM symbols REPLACE "^ . (.*)" "\\1 graft_\\1")
list(REMOVE_DUPLICATES symbols)
list(JOIN symbols "\n" map)
file(WRITE "${work}/symbols" "${map}\n")

foreach(name IN LISTS names)
  run("${PATCHELF}" --rename-dynamic-symbols "${work}/symbols" "${work}/${name}")
  run("${PATCHELF}" --set-soname "${name}" "${work}/${name}")
  run("${PATCHELF}" --force-rpath --set-rpath "$ORIGIN" "${work}/${name}")
  file(RENAME "${work}/${name}" "${FOLDER}/${name}")
endforeach()
file(REMOVE_RECURSE "${work}")
