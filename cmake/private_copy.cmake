# Copies libraries so that they share nothing with the host process, which may have others under the
# same sonames, and a libstdc++ that is too old. A private soname is not enough: two C++ runtimes would
# still share their unique symbols, and mix up their locales. So the symbols that these libraries define
# get the prefix "graft_" too. Only the means of throwing and allocating stay shared, since exceptions
# and memory pass between Graft and its caller.
#
# It needs the variables NM, STRIP and PATCHELF.
cmake_policy(VERSION 3.25)

function(graft_run)
  execute_process(COMMAND ${ARGV} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

# libz.so.1 becomes libgraft_z.so.
function(graft_private_name file result)
  cmake_path(GET file FILENAME name)
  string(REGEX REPLACE "^lib(.*)\\.so.*" "libgraft_\\1.so" name "${name}")
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

function(graft_write_symbol_map map)
  graft_run("${NM}" --dynamic --defined-only ${ARGN})
  string(REGEX MATCHALL " [B-Za-z] [^\n]+" symbols "${output}")  # A is the name of a version
  list(FILTER symbols EXCLUDE REGEX "@CXXABI_|^ . (_Zn[wa]m|_Zd[la]Pv|_ZSt9terminatev)")
  list(TRANSFORM symbols REPLACE "^ . ([^@]*).*" "\\1 graft_\\1")
  list(REMOVE_DUPLICATES symbols)
  list(JOIN symbols "\n" text)
  file(WRITE "${map}" "${text}\n")
endfunction()

# Copies LIBRARIES into FOLDER, and edits USERS where they lie. All then search the folders in SEARCH,
# by paths that start at the file.
function(graft_private_copy)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" FOLDER "LIBRARIES;USERS;SEARCH")
  file(MAKE_DIRECTORY "${arg_FOLDER}")
  set(names)
  foreach(library IN LISTS arg_LIBRARIES)
    graft_private_name("${library}" name)
    graft_run("${STRIP}" --strip-unneeded "${library}" -o "${arg_FOLDER}/${name}")
    graft_run("${PATCHELF}" --set-soname "${name}" "${arg_FOLDER}/${name}")
    list(APPEND names "${name}")
  endforeach()
  list(TRANSFORM names PREPEND "${arg_FOLDER}/" OUTPUT_VARIABLE copies)
  if(copies)
    graft_write_symbol_map("${arg_FOLDER}/symbols.txt" ${copies})
  endif()

  foreach(file IN LISTS copies arg_USERS)
    graft_run("${PATCHELF}" --print-needed "${file}")
    string(REPLACE "\n" ";" needs "${output}")
    set(replacements)
    foreach(need IN LISTS needs)
      graft_private_name("${need}" name)
      if(name IN_LIST names)
        list(APPEND replacements --replace-needed "${need}" "${name}")
      endif()
    endforeach()
    if(replacements)
      graft_run("${PATCHELF}" ${replacements} "${file}")
    endif()
    if(replacements OR file IN_LIST copies)
      graft_run("${PATCHELF}" --rename-dynamic-symbols "${arg_FOLDER}/symbols.txt" "${file}")
    endif()

    cmake_path(GET file PARENT_PATH home)
    set(path)
    foreach(folder IN LISTS arg_SEARCH)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${home}")
      list(APPEND path "$ORIGIN/${folder}")
    endforeach()
    list(JOIN path ":" path)
    graft_run("${PATCHELF}" --force-rpath --set-rpath "${path}" "${file}")
  endforeach()
  file(REMOVE "${arg_FOLDER}/symbols.txt")
endfunction()
