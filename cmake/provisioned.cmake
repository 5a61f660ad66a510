# Toolchain file for the environment that scripts/provision.py installs into .deps/build.
get_filename_component(GRAFT_DEPS "${CMAKE_CURRENT_LIST_DIR}/../.deps/build" ABSOLUTE)
if(SKBUILD)  # pip has no step before this one
  execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/../scripts/provision.py" build
    COMMAND_ERROR_IS_FATAL ANY)
endif()
if(NOT EXISTS "${GRAFT_DEPS}/.provisioned")
  message(FATAL_ERROR "There is no .deps/build. Run `make setup`, or use the preset 'system'.")
endif()

set(GRAFT_TRIPLE ${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_CXX_COMPILER "${GRAFT_DEPS}/bin/${GRAFT_TRIPLE}-g++")
set(CMAKE_C_COMPILER "${GRAFT_DEPS}/bin/${GRAFT_TRIPLE}-gcc")
set(CMAKE_NM "${GRAFT_DEPS}/bin/${GRAFT_TRIPLE}-nm" CACHE FILEPATH "")
set(CMAKE_STRIP "${GRAFT_DEPS}/bin/${GRAFT_TRIPLE}-strip" CACHE FILEPATH "")
# Without that setting, ccache passes over files that use a precompiled header.
set(CMAKE_CXX_COMPILER_LAUNCHER "${GRAFT_DEPS}/bin/ccache" sloppiness=pch_defines,time_macros)
set(CMAKE_MAKE_PROGRAM "${GRAFT_DEPS}/bin/ninja" CACHE FILEPATH "")
list(PREPEND CMAKE_PREFIX_PATH "${GRAFT_DEPS}")
