add_library(graft_headers INTERFACE)
target_include_directories(graft_headers INTERFACE "${PROJECT_SOURCE_DIR}/include" .)

add_library(graft_simd STATIC support/cpu_profile.cpp support/simd.cpp)
target_link_libraries(graft_simd PUBLIC graft_headers)
target_include_directories(graft_simd SYSTEM PUBLIC "${GRAFT_HIGHWAY_INCLUDE_DIR}")

add_subdirectory(ops)
if(GRAFT_OPS_ONLY)
  add_subdirectory(engine EXCLUDE_FROM_ALL)
else()
  add_subdirectory(engine)
endif()
if(CMAKE_CROSSCOMPILING AND LINUX)
  target_sources(graft_engine PRIVATE "${PROJECT_SOURCE_DIR}/cmake/arc4random.c")
endif()
if(GRAFT_OPS_ONLY)
  return()
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  include(utf8_paths)
endif()

# One library per room. Its links are the rooms that it may use; see docs/architecture.md.
function(graft_room name)
  cmake_parse_arguments(PARSE_ARGV 1 ROOM "" "" "SOURCES;USES;HIDES")
  list(TRANSFORM ROOM_SOURCES PREPEND "${name}/")
  add_library(graft_${name} STATIC ${ROOM_SOURCES})
  target_link_libraries(graft_${name} PUBLIC ${ROOM_USES} PRIVATE ${ROOM_HIDES})
endfunction()

# Lets a room include `name`, which lists the bytes of a file.
function(graft_embed room name file)
  file(READ "${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1,\n" bytes "${bytes}")
  file(CONFIGURE OUTPUT embedded/${name} CONTENT "${bytes}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  target_include_directories(graft_${room} SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/embedded")
endfunction()

set(system posix/child_process.cpp posix/cleanup.cpp posix/paths.cpp posix/system.cpp)
if(WIN32)
  set(system windows/child_process.cpp windows/cleanup.cpp windows/launch.cpp windows/paths.cpp windows/system.cpp)
endif()
graft_room(support
  SOURCES files.cpp numpy_files.cpp output_guard.cpp progress.cpp tensor.cpp text.cpp ${system}
  USES graft_headers fmt::fmt Threads::Threads
  HIDES miniz::miniz)
target_include_directories(graft_support SYSTEM PRIVATE "${GRAFT_UTF8_INCLUDE_DIR}")
if(MINGW)
  target_sources(graft_support PRIVATE support/windows/condition_variables.cpp)
  target_link_libraries(graft_support PRIVATE synchronization)
  foreach(call init destroy wait timedwait signal broadcast)
    target_link_options(graft_support INTERFACE
      "LINKER:--wrap=pthread_cond_${call},--undefined=__wrap_pthread_cond_${call}")
  endforeach()
endif()

graft_room(graph
  SOURCES builder.cpp cost.cpp dataflow.cpp file_kind.cpp function_limits.cpp graph.cpp model.cpp
          onnx_file.cpp op_cost.cpp op_traits.cpp rewriter.cpp shapes.cpp tensor_proto.cpp
  USES graft_support ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf
  HIDES ZLIB::ZLIB)

graft_room(runtime
  SOURCES installation.cpp library.cpp messages.cpp profile.cpp providers.cpp sdk.cpp session.cpp
          time_limit.cpp values.cpp
  USES graft_support ${CMAKE_DL_LIBS}
  HIDES OnnxRuntime::headers nlohmann_json::nlohmann_json)
# The default ONNX Runtime lies where an installation has it.
cmake_path(GET OnnxRuntime_LIBRARY FILENAME name)
file(REMOVE_RECURSE "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft")
file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft")
file(CREATE_LINK "${OnnxRuntime_LIBRARY}" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/graft/${name}" SYMBOLIC COPY_ON_ERROR)

graft_room(image
  SOURCES bmp.cpp codecs.cpp draw.cpp draw_text.cpp filter_resampler.cpp folders.cpp font.cpp image.cpp jpeg.cpp layout.cpp
          letterbox.cpp mask.cpp mask_runs.cpp png.cpp preprocess.cpp presets.cpp rectangles.cpp resample.cpp taps.cpp
          tiff.cpp video.cpp webp.cpp
  USES graft_support
  HIDES graft_simd Freetype::Freetype TIFF::TIFF JPEG::JPEG PNG::PNG "${GRAFT_EXIF_LIBRARY}"
        "${GRAFT_webpdemux_LIBRARY}" "${GRAFT_webp_LIBRARY}")
target_include_directories(graft_image SYSTEM PRIVATE "${GRAFT_EXIF_INCLUDE_DIR}" "${GRAFT_WEBP_INCLUDE_DIR}")
graft_embed(image font_bytes.inc "${GRAFT_FONT}")

graft_room(passes
  SOURCES batch/already_dynamic.cpp batch/analysis.cpp batch/arithmetic_rules.cpp batch/bounds.cpp
          batch/dynamic_batch.cpp batch/layout_rules.cpp batch/lifted_rules.cpp batch/one_image.cpp
          batch/outputs.cpp batch/per_image_loop.cpp batch/placement.cpp batch/row_rules.cpp
          batch/tracker.cpp batch/unloop.cpp discovery/batch_axes.cpp discovery/input_uses.cpp
          discovery/trial_runs.cpp embed_preprocess.cpp engines.cpp execution.cpp feeds.cpp fold_affine.cpp fold_weights.cpp
          half/apply.cpp half/plan.cpp half/ranges.cpp half/widen.cpp inputs.cpp measure.cpp opset.cpp
          ort_ops/activations.cpp ort_ops/attention.cpp ort_ops/layers.cpp ort_ops/lower.cpp
          ort_ops/norms.cpp ort_ops/qlinear.cpp ort_ops/quantised.cpp probe.cpp quantised/float_form.cpp
          quantised/qdq_form.cpp repair.cpp
          repair_mxnet.cpp samples.cpp shape_ranges.cpp substitute/deform_node.cpp
          substitute/exact_nms.cpp substitute/examples.cpp substitute/fuse.cpp
          substitute/fuse_attention.cpp substitute/lower.cpp substitute/lower_deform.cpp
          substitute/lower_roi.cpp substitute/lower_sampling.cpp substitute/lower_tensor.cpp
          substitute/rule.cpp substitute/trail.cpp text_models.cpp
  USES graft_graph graft_runtime graft_image
  HIDES nlohmann_json::nlohmann_json)

graft_room(detect
  SOURCES anchors.cpp audit.cpp boxes.cpp candidate_graph.cpp channels.cpp dense_head.cpp
          grid.cpp head.cpp overflow.cpp overlaps.cpp
          heads/detr.cpp heads/evidence.cpp heads/faces.cpp heads/final.cpp heads/kinds.cpp heads/levels.cpp heads/mobile.cpp
          heads/pairs.cpp heads/semantic.cpp heads/single.cpp matching.cpp moves.cpp names.cpp names_option.cpp
          names_table.cpp nms_plan.cpp normalisation.cpp picture_pixels.cpp plugins/lower.cpp plugins/plugin.cpp
          plugins/wiring.cpp quantised_head.cpp refute.cpp rows.cpp settings.cpp tail.cpp
          threshold.cpp ultralytics.cpp
  USES graft_passes
  HIDES nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)

graft_room(compile
  SOURCES assemble.cpp boundary.cpp cpu/marker.cpp cpu/pooled_token.cpp cpu/worth.cpp grouping.cpp
          partition.cpp profiles.cpp target.cpp tensorrt/conditions/arithmetic.cpp
          tensorrt/conditions/common.cpp tensorrt/conditions/layers.cpp
          tensorrt/conditions/layout.cpp tensorrt/conditions/loops.cpp
          tensorrt/conditions/operands.cpp tensorrt/conditions/sampling.cpp
          tensorrt/conditions/selection.cpp tensorrt/conditions/windows.cpp tensorrt/edit.cpp
          tensorrt/legalise.cpp tensorrt/marker.cpp tensorrt/obstacles.cpp tensorrt/older_opset.cpp
          tensorrt/ops.cpp tensorrt/precision.cpp tensorrt/trtexec.cpp trials.cpp
          value_info.cpp
  USES graft_passes
  HIDES graft_cpu)

graft_room(paddle
  SOURCES check.cpp convert/activations.cpp convert/arithmetic.cpp convert/converter.cpp
          convert/convolutions.cpp convert/creation.cpp convert/detection.cpp convert/indexing.cpp
          convert/lists.cpp convert/matrix_nms.cpp convert/nms.cpp convert/priors.cpp convert/proposals.cpp
          convert/normalisation.cpp convert/padding.cpp
          convert/pooling.cpp convert/products.cpp convert/quantisation.cpp convert/recurrent.cpp
          convert/reductions.cpp convert/resizing.cpp convert/shapes.cpp convert/slicing.cpp
          convert/transformer.cpp emit/carriers.cpp emit/emitter.cpp emit/evaluate.cpp
          emit/float64.cpp emit/inference.cpp emit/layout.cpp emit/maths.cpp emit/symbolic_value.cpp
          import.cpp legacy/arithmetic_rules.cpp legacy/layer_rules.cpp legacy/open_size.cpp
          legacy/program_desc.cpp legacy/quantisation_rules.cpp legacy/rule.cpp legacy/scope.cpp
          legacy/tensor_rules.cpp legacy/upgrade.cpp program.cpp read/config_file.cpp read/folder.cpp read/graph_file.cpp
          read/preprocess_steps.cpp read/weight_file.cpp storage.cpp translate.cpp
  USES graft_passes
  HIDES nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)

graft_room(doctor
  SOURCES binary.cpp drivers.cpp examination.cpp needs.cpp remedies.cpp search.cpp versions.cpp
  USES graft_graph graft_runtime)

graft_room(serve
  SOURCES batching.cpp tensorrt.cpp triton_config.cpp
  USES graft_passes)

graft_room(load
  SOURCES loaded_model.cpp preprocess/hugging_face.cpp preprocess/picture_config.cpp
          preprocess/timm.cpp source.cpp
  USES graft_detect
  HIDES graft_paddle graft_simd nlohmann_json::nlohmann_json)

graft_room(verify
  SOURCES batch_check.cpp compare.cpp comparison.cpp conversion.cpp decision_points.cpp
          detections.cpp difference.cpp embedding.cpp exact_norms.cpp handover.cpp near_ties.cpp paddle_import.cpp pairing.cpp
          quantised_engines.cpp replacements.cpp runner.cpp runs.cpp scoreboard.cpp side.cpp two_models.cpp
  USES graft_compile graft_load)

graft_room(predict
  SOURCES batcher.cpp class_map.cpp detections.cpp drawing.cpp file_list.cpp final_head.cpp
          frames.cpp predictor.cpp sessions.cpp tiles.cpp
  USES graft_verify)

graft_room(ocr
  SOURCES ctc.cpp dictionary.cpp direction_classifier.cpp line_batches.cpp line_detector.cpp
          network.cpp page_layout.cpp reader.cpp recogniser.cpp regions.cpp sample_lines.cpp
          top_classes.cpp
  USES graft_predict)

graft_room(eval
  SOURCES class_names.cpp contender.cpp data/class_folders.cpp data/coco.cpp data/coco_json.cpp
          data/coco_results.cpp data/dataset.cpp data/find_format.cpp data/readers.cpp data/voc.cpp
          data/yolo.cpp data/yolo_labels.cpp known_classes.cpp metrics/bootstrap.cpp
          metrics/matching.cpp metrics/overlaps.cpp metrics/polygons.cpp metrics/rle.cpp
          metrics/tally.cpp page/curves.cpp page/examples.cpp page/page.cpp pairing.cpp
          preprocess_search.cpp results/coco_results.cpp results/yolo_labels.cpp scoring.cpp
          semantic/masks.cpp semantic/scoring.cpp summary.cpp text/icdar.cpp text/labels.cpp
          text/paddle_ocr.cpp text/scoring.cpp text/tally.cpp
  USES graft_ocr
  HIDES absl::strings nlohmann_json::nlohmann_json pugixml::pugixml simdjson::simdjson yaml-cpp::yaml-cpp)
graft_embed(eval imagenet_classes.inc "${CMAKE_CURRENT_SOURCE_DIR}/eval/imagenet_classes.txt")

graft_room(precision
  SOURCES bf16.cpp guard/accuracy_guard.cpp guard/guard.cpp guard/labelled.cpp guard/scoring.cpp
          guard/search.cpp guard/speedup.cpp guard/text.cpp guard/unlabelled.cpp half.cpp int8/calibration.cpp
          int8/network.cpp int8/quantise.cpp int8/scales.cpp
          int8/statistics.cpp int8/weights.cpp int8/writer.cpp
  USES graft_eval
  HIDES graft_simd)

graft_room(inspect
  SOURCES cost.cpp findings.cpp
  USES graft_verify)

graft_room(api
  SOURCES bench.cpp compile.cpp compile_in_memory.cpp convert.cpp convert_embed.cpp convert_head.cpp convert_ops.cpp convert_tensorrt.cpp
          detect_files.cpp detector.cpp doctor.cpp draw_partition.cpp eval.cpp
          inspect.cpp new_op.cpp ocr.cpp op_library.cpp open_reader.cpp outputs.cpp triton.cpp verify.cpp
  USES graft_headers
  HIDES graft_doctor graft_eval graft_inspect graft_precision graft_serve)

graft_room(report
  SOURCES json.cpp
  USES graft_support nlohmann_json::nlohmann_json)

# Parsing these is half the time of a file, and two thirds of clang-tidy's.
set(GRAFT_COMMON_HEADERS <fmt/format.h> <fmt/ranges.h> <algorithm> <filesystem> <functional> <map>
    <ranges> <set> <unordered_map> <unordered_set>)
set(GRAFT_SLOW_HEADERS <onnx/onnx_pb.h> ${GRAFT_COMMON_HEADERS} CACHE INTERNAL "")
target_precompile_headers(graft_support PRIVATE ${GRAFT_COMMON_HEADERS})
target_precompile_headers(graft_graph PRIVATE ${GRAFT_SLOW_HEADERS})
foreach(room runtime image)
  target_precompile_headers(graft_${room} REUSE_FROM graft_support)
endforeach()
foreach(room passes compile detect doctor paddle serve verify inspect api)
  target_precompile_headers(graft_${room} REUSE_FROM graft_graph)
endforeach()
set(headers_of graft_graph)
if(CMAKE_CROSSCOMPILING)
  # The rooms that only edit graphs build in half the time like this. The rest need headers precompiled as they are.
  foreach(room graph passes compile detect doctor paddle serve verify inspect api)
    target_compile_options(graft_${room} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
  target_precompile_headers(graft_load PRIVATE ${GRAFT_SLOW_HEADERS})
  set(headers_of graft_load)
else()
  target_precompile_headers(graft_load REUSE_FROM graft_graph)
endif()
foreach(room predict ocr eval precision)
  target_precompile_headers(graft_${room} REUSE_FROM ${headers_of})
endforeach()

# Most of the rest goes into instantiating the same templates again, so each of these rooms is compiled
# and linted as one file. Private names must therefore differ within a room.
foreach(room graph passes compile detect doctor paddle serve load verify predict ocr eval precision inspect api)
  set_target_properties(graft_${room} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endforeach()
if(GRAFT_SANITIZE)
  # Optimising instrumented code takes longer than its tests do.
  foreach(room graph passes compile detect doctor paddle serve load verify predict ocr eval precision inspect api)
    target_compile_options(graft_${room} PRIVATE -O0)
  endforeach()
endif()

# libgraft: the public API, and no other symbol.
add_library(graft_library SHARED api/exports.map)
set_target_properties(graft_library PROPERTIES OUTPUT_NAME graft LINKER_LANGUAGE CXX
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
target_link_libraries(graft_library PUBLIC graft_headers PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,graft_api>")
target_link_options(graft_library PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map")
if(MINGW)
  # graft.dll and its users each have their own C++ runtime, so that no other DLL must be found.
  set_target_properties(graft_library PROPERTIES PREFIX "")
  target_link_options(graft_library PRIVATE LINKER:--export-all-symbols PUBLIC -static)
else()
  target_link_options(graft_library PRIVATE LINKER:--as-needed LINKER:-z,defs)
  # A linker with a sysroot does not follow the library's own search path.
  target_link_options(graft_library INTERFACE "LINKER:-rpath-link,$<TARGET_FILE_DIR:ONNX::onnx>")
endif()
add_library(graft::graft ALIAS graft_library)
add_dependencies(graft_library graft_engine graft_ops)

add_subdirectory(c_api)

add_executable(graft cli/bench_command.cpp cli/cli11.cpp cli/compile_command.cpp cli/completion_command.cpp
  cli/convert_command.cpp cli/doctor_command.cpp cli/eval_command.cpp cli/export_triton_command.cpp cli/inspect_command.cpp
  cli/main.cpp cli/new_op_command.cpp cli/ocr_command.cpp cli/options.cpp cli/output.cpp cli/run_command.cpp cli/verify_command.cpp)
target_link_libraries(graft PRIVATE graft_report graft::graft CLI11::CLI11)
target_compile_options(graft PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)  # it only parses and prints
set_target_properties(graft PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(cli/cli11.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(graft PRIVATE CLI11_COMPILE GRAFT_VERSION="${PROJECT_VERSION}")
if(MINGW)
  target_link_options(graft PRIVATE LINKER:--stack,8388608)  # as much as on Linux
  enable_language(RC)
  target_sources(graft PRIVATE "${PROJECT_SOURCE_DIR}/cmake/windows/graft.rc")
endif()
target_precompile_headers(graft PRIVATE <CLI/CLI.hpp> <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
