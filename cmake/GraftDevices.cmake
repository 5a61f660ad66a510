# Builds .cu files for the GPUs in GRAFT_DEVICES. Graft and the projects of `graft new-op` share it.
#
#   graft_add_gpu_sources(TARGET SOURCE...)
#
# CMAKE_CUDA_ARCHITECTURES and CMAKE_HIP_ARCHITECTURES choose the GPUs, and CMAKE_CUDA_COMPILER and
# GRAFT_HIPCC the compilers. CMAKE_CUDA_FLAGS and CMAKE_HIP_FLAGS go to those.
include_guard()

set(GRAFT_DEVICES cpu CACHE STRING "A list of cpu, cuda and hip")
foreach(device IN LISTS GRAFT_DEVICES)
  if(NOT device MATCHES "^(cpu|cuda|hip|emulator)$")
    message(FATAL_ERROR "GRAFT_DEVICES has '${device}'; expected a list like \"cpu;cuda;hip\"")
  endif()
endforeach()

if("cuda" IN_LIST GRAFT_DEVICES)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Every GPU from Turing on: the driver compiles the last for later ones.
    set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "NVIDIA GPUs to build for")
  endif()
  if(NOT DEFINED CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX} AND NOT MSVC)
    set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  endif()
  # So the library loads without CUDA, and beside an ORT for any release of it.
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which does not know that nvcc 12 has C++20
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
endif()

# CMake's own HIP language does not find Debian's ROCm, and refuses hipcc, which every stack has.
if("hip" IN_LIST GRAFT_DEVICES)
  set(CMAKE_HIP_ARCHITECTURES "gfx906;gfx90a" CACHE STRING "AMD or Hygon GPUs to build for")
  find_program(GRAFT_HIPCC hipcc HINTS ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm /opt/dtk
    PATH_SUFFIXES bin hip/bin REQUIRED)
  cmake_path(GET GRAFT_HIPCC PARENT_PATH hip_bin)
  find_library(GRAFT_HIP_RUNTIME NAMES amdhip64 galaxyhip HINTS "${hip_bin}/.." "${hip_bin}/../.."
    PATH_SUFFIXES lib lib64 lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu REQUIRED)
endif()

function(_graft_add_hip_object target source)
  list(TRANSFORM CMAKE_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE gpus)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_HIP_FLAGS}")
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(names "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  cmake_path(GET source FILENAME name)
  add_custom_command(OUTPUT "${source}.o"
    COMMAND "${GRAFT_HIPCC}" -std=c++20 -O3 -fPIC ${gpus} ${flags}
            "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>" "-D$<JOIN:${names},;-D>"
            -MD -MF "${source}.d" -c "${source}" -o "${source}.o"
    DEPENDS "${source}" DEPFILE "${source}.d" COMMENT "Building HIP object ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE "${source}.o")
  target_link_libraries(${target} PRIVATE "${GRAFT_HIP_RUNTIME}")
  # A compiler with a sysroot of its own, like conda's, does not see what that runtime needs.
  target_link_options(${target} PUBLIC $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

function(graft_add_gpu_sources target)
  set(suffix_cuda cu)
  set(suffix_hip hip)
  set(suffix_emulator cpp)
  foreach(device cuda hip emulator)
    if(NOT device IN_LIST GRAFT_DEVICES)
      continue()
    endif()
    string(TOUPPER ${device} upper)
    target_compile_definitions(${target} PUBLIC GRAFT_WITH_${upper})
    # A file has one language in CMake, so each device gets a file that includes a folder's sources.
    set(units "")
    foreach(source IN LISTS ARGN)
      cmake_path(ABSOLUTE_PATH source)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME unit)
      list(APPEND units ${unit})
      string(APPEND text_${device}_${unit} "#include \"${source}\"\n")
    endforeach()
    list(REMOVE_DUPLICATES units)
    foreach(unit IN LISTS units)
      set(file "${CMAKE_CURRENT_BINARY_DIR}/${target}.${device}/${unit}.${suffix_${device}}")
      file(CONFIGURE OUTPUT "${file}" CONTENT "${text_${device}_${unit}}" @ONLY)
      if(device STREQUAL "hip")
        _graft_add_hip_object(${target} "${file}")
      else()
        target_sources(${target} PRIVATE "${file}")
      endif()
    endforeach()
  endforeach()
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
endfunction()
