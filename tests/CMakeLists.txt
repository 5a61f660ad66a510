find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

add_executable(graft_tests
  api/c_api_test.cpp
  api/convert_test.cpp
  api/detector_test.cpp
  api/eval_test.cpp
  compile/grouping_test.cpp
  detect/audit_test.cpp
  detect/names_test.cpp
  docs_test.cpp
  engine/cpu_test.cpp
  engine/int8_kernels_test.cpp
  engine/kernels_test.cpp
  engine/tensorrt_test.cpp
  engine/wire_test.cpp
  graph/function_limits_test.cpp
  graph/onnx_file_test.cpp
  graph/rewriter_test.cpp
  helpers/models.cpp
  image/image_test.cpp
  image/mask_test.cpp
  ocr/ocr_test.cpp
  ops/gemm_test.cpp
  ops/gpu_call_test.cpp
  ops/nms_core_test.cpp
  ops/session_test.cpp
  paddle/fuzz/targets.cpp
  paddle/read_test.cpp
  runtime/library_test.cpp
  support/support_test.cpp
  verify/verify_test.cpp)
target_include_directories(graft_tests PRIVATE .)
if(GRAFT_SANITIZE)
  target_compile_options(graft_tests PRIVATE -O0)
endif()
target_precompile_headers(graft_tests PRIVATE ${GRAFT_SLOW_HEADERS} <gmock/gmock.h>)
target_compile_definitions(graft_tests PRIVATE GRAFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(graft_tests PRIVATE
  graft_api graft_backends graft_c_api graft_compile graft_detect graft_eval graft_paddle graft_verify graft_all_kernels GTest::gtest_main GTest::gmock rapidcheck
  nlohmann_json::nlohmann_json)

# Only `make fuzz` links it, since that takes Clang.
add_executable(graft_fuzz EXCLUDE_FROM_ALL paddle/fuzz/main.cpp paddle/fuzz/targets.cpp)
target_include_directories(graft_fuzz PRIVATE .)
target_compile_definitions(graft_fuzz PRIVATE GRAFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(graft_fuzz PRIVATE graft_paddle nlohmann_json::nlohmann_json -fsanitize=fuzzer)

# The library that docs/writing-an-op.md walks through.
graft_op_library(example_op "${PROJECT_SOURCE_DIR}/examples/scale_op.cpp")
target_include_directories(example_op PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(example_op PRIVATE OnnxRuntime::headers)
add_dependencies(graft_tests graft_engine graft_ops example_op)
set_source_files_properties(api/c_api_test.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAFT_EXAMPLE_OP="$<TARGET_FILE:example_op>")

add_library(telemetry_probe MODULE helpers/telemetry_probe.cpp)
add_dependencies(graft_tests telemetry_probe)
target_compile_definitions(graft_tests PRIVATE GRAFT_TELEMETRY_PROBE="$<TARGET_FILE:telemetry_probe>")

# The lint takes its commands from the build. These files are built by pip, or against an installation.
add_library(graft_lint_only OBJECT EXCLUDE_FROM_ALL
  ../examples/c/detect.c ../examples/c/ocr.c ../examples/cpp/detect.cpp ../examples/cpp/plain_ort.cpp ../python/native.cpp)
target_link_libraries(graft_lint_only PRIVATE graft_headers OnnxRuntime::headers nlohmann_json::nlohmann_json)
target_compile_definitions(graft_lint_only PRIVATE GRAFT_OPS="" GRAFT_ENGINE="")

add_subdirectory(helpers)
if("emulator" IN_LIST GRAFT_DEVICES)
  add_subdirectory(gpu)
endif()

include(GoogleTest)
gtest_discover_tests(graft_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")
