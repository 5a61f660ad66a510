#include "report/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace graft::report {
namespace {

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json toJson(std::span<const TensorInfo> tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = Json::array();
    for (const std::string& dimension : tensor.dimensions) {
      int64_t size = 0;
      shape.push_back(parseInteger(dimension, size) ? Json(size) : Json(dimension));
    }
    list.push_back({{"name", tensor.name}, {"type", tensor.type}, {"shape", shape}});
  }
  return list;
}

Json toJson(const std::optional<Fp16Report>& report) {
  if (!report) return {};
  Json kept = Json::array();
  for (const Fp16Report::Kept& group : report->kept) {
    kept.push_back({{"reason", group.reason}, {"nodes", group.nodes}});
  }
  return {{"nodes", report->nodes},
          {"kept", kept},
          {"error", report->error ? Json(*report->error) : Json()},
          {"worst_tensor", textOrNull(report->worstTensor)}};
}

Json toJson(std::span<const OutputVerdict> outputs) {
  Json list = Json::array();
  for (const auto& [name, verdict, note] : outputs) {
    list.push_back({{"name", name}, {"verdict", verdictName(verdict)}, {"note", textOrNull(note)}});
  }
  return list;
}

Json toJson(const Verification& check) {
  return {{"done", check.done},
          {"batch_sizes", check.batchSizes},
          {"largest_difference", check.largestDifference},
          {"detections", check.detections},
          {"unchecked", check.unchecked},
          {"outputs", toJson(check.outputs)}};
}

Json toJson(const CompileReport::Engine& engine) {
  const auto three = [](const std::optional<MinOptMax>& range) {
    return range ? Json{{"min", (*range)[0]}, {"opt", (*range)[1]}, {"max", (*range)[2]}} : Json();
  };
  Json inputs = Json::array();
  for (const CompileReport::Input& input : engine.inputs) {
    inputs.push_back({{"name", input.name},
                      {"type", input.type},
                      {"shapes", three(input.shapes)},
                      {"values", three(input.values)}});
  }
  return {{"name", engine.name},
          {"nodes", engine.nodes},
          {"flops", engine.flops},
          {"ops", engine.ops},
          {"inputs", inputs},
          {"outputs", engine.outputs},
          {"command", textOrNull(engine.command)}};
}

Json numberOrNull(std::optional<double> number) { return number ? Json(*number) : Json(); }

Json toJson(const std::optional<Int8Report>& report) {
  if (!report) return nullptr;
  return {{"layers", report->layers},
          {"share", report->share},
          {"kept", report->kept},
          {"calibration_samples", report->calibrationSamples},
          {"unguarded_drop", numberOrNull(report->unguardedDrop)},
          {"speedup", numberOrNull(report->speedup)}};
}

Json toJson(const std::optional<AccuracyReport>& report) {
  if (!report) return nullptr;
  return {{"metric", report->metric},
          {"samples", report->samples},
          {"drop", report->drop},
          {"max_drop", report->maxDrop},
          {"before", numberOrNull(report->before)},
          {"after", numberOrNull(report->after)}};
}

Json toJson(const std::optional<Bf16Report>& report) {
  if (!report) return nullptr;
  return {{"layers", report->layers},
          {"flops", report->flops},
          {"kept", report->kept},
          {"error", report->error},
          {"worst_tensor", textOrNull(report->worstTensor)},
          {"unguarded_error", report->unguardedError},
          {"speedup", numberOrNull(report->speedup)}};
}

Json toJson(const ModelEvaluation& model) {
  Json differences = Json::object();
  for (const auto& [metric, one] : model.differences) {
    differences[metric] = {{"difference", one.difference}, {"low", one.low}, {"high", one.high}};
  }
  Json classes = Json::array();
  for (const auto& [name, labels, metrics] : model.classes) {
    classes.push_back({{"name", name}, {"labels", labels}, {"metrics", metrics}});
  }
  Json trials = Json::array();
  for (const auto& [name, metric, score, images] : model.trials) {
    trials.push_back({{"name", name}, {"metric", metric}, {"score", score}, {"images", images}});
  }
  return {{"model", model.model.string()},
          {"task", nameOf(model.task)},
          {"metrics", model.metrics},
          {"median_ms", model.medianMs ? Json(*model.medianMs) : Json()},
          {"bytes", model.bytes},
          {"differences", differences},
          {"pairing", model.pairing},
          {"preprocess", textOrNull(model.preprocess)},
          {"trials", trials},
          {"command", textOrNull(model.command)},
          {"classes", classes}};
}

Json toJson(std::span<const Component> components) {
  Json list = Json::array();
  for (const Component& component : components) {
    Json libraries = Json::array();
    for (const NeededLibrary& need : component.libraries) {
      libraries.push_back({{"name", need.name},
                           {"needed_by", need.neededBy},
                           {"state", nameOf(need.state)},
                           {"file", textOrNull(need.file.string())},
                           {"optional", need.optional}});
    }
    list.push_back({{"name", component.name},
                    {"file", component.file.string()},
                    {"loads", component.loads},
                    {"ran", component.ran},
                    {"libraries", libraries}});
  }
  return list;
}

double rounded(float value, double steps) { return std::round(value * steps) / steps; }

Json pixels(std::initializer_list<float> values) {
  Json list = Json::array();
  for (const float value : values) list.push_back(rounded(value, 1e3));
  return list;
}

Json toJson(const Detection& detection, Task task) {
  Json json = Json::object();
  const auto& [x1, y1, x2, y2] = detection.box;
  if (task != Task::kClassify) json["box"] = pixels({x1, y1, x2, y2});
  json["score"] = rounded(detection.score, 1e6);
  json["class"] = detection.classId;
  json["name"] = detection.name;
  for (const Keypoint& point : detection.keypoints) {
    json["keypoints"].push_back(pixels({point.x, point.y, point.score}));
  }
  if (const auto& box = detection.rotated) {
    json["rotated_box"] = pixels({box->x, box->y, box->width, box->height});
    json["rotated_box"].push_back(rounded(box->angle, 1e6));
  }
  if (const auto& mask = detection.mask) {
    json["mask"] = {{"size", {mask->height, mask->width}}, {"counts", mask->runs}};
  }
  return json;
}

// Json::dump() can only drop or replace a byte that is not UTF-8.
std::string stringLiteral(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return escapeControls(literal + '"', [](char32_t c) {
    return c == '\n' ? "\\n" : fmt::format("\\u{:04x}", static_cast<uint32_t>(c));
  });
}

}  // namespace

std::string_view severityName(Finding::Severity severity) {
  constexpr std::array<std::string_view, 3> kNames = {"error", "warning", "note"};
  return kNames.at(static_cast<size_t>(severity));
}

std::string_view verdictName(Agreement verdict) {
  constexpr std::array<std::string_view, 3> kNames = {"agrees", "differs", "not shown"};
  return kNames.at(static_cast<size_t>(verdict));
}

Json toJson(std::span<const Finding> findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"id", finding.id},
                    {"severity", severityName(finding.severity)},
                    {"message", finding.message},
                    {"command", textOrNull(finding.command)}});
  }
  return list;
}

Json toJson(const Error& error) {
  Json json = {{"error", error.message()}};
  if (!error.found().empty()) json["found"] = error.found();
  if (!error.expected().empty()) json["expected"] = error.expected();
  if (!error.hint().empty()) json["hint"] = error.hint();
  return json;
}

Json toJson(const ConvertReport& report, const std::filesystem::path& output,
            const ConvertOptions& options) {
  return {{"output", output.string()},
          {"head", textOrNull(report.head)},
          {"classes", report.classes > 0 ? Json(report.classes) : Json()},
          {"task", report.head.empty() ? Json() : Json(nameOf(report.task))},
          {"nms", options.nms ? Json(nameOf(options.nms->form)) : Json()},
          {"repaired", toJson(report.repaired)},
          {"looped_nodes", report.loopedNodes},
          {"lowered", report.lowered},
          {"fused", report.fused},
          {"rewritten", report.rewritten},
          {"preprocess", textOrNull(report.preprocess)},
          {"preprocess_file", textOrNull(report.preprocessFile.string())},
          {"fp16", toJson(report.fp16)},
          {"int8", toJson(report.int8)},
          {"accuracy", toJson(report.accuracy)},
          {"opset", report.opset},
          {"inputs", toJson(report.inputs)},
          {"outputs", toJson(report.outputs)},
          {"verification", toJson(report.verification)},
          {"warnings", report.warnings},
          {"seconds", report.seconds}};
}

Json toJson(const CompileReport& report, const std::filesystem::path& output,
            const CompileOptions& options) {
  Json engines = Json::array();
  for (const CompileReport::Engine& engine : report.engines) engines.push_back(toJson(engine));
  Json fallbacks = Json::array();
  for (const CompileReport::Fallback& one : report.fallbacks) {
    fallbacks.push_back({{"node", one.node},
                         {"op", one.op},
                         {"reason", one.reason},
                         {"remedy", textOrNull(one.remedy)},
                         {"paddle_op", textOrNull(one.paddleOp)},
                         {"layer", textOrNull(one.layer)},
                         {"flops", one.flops}});
  }
  return {{"output", options.dryRun ? Json() : Json(output.string())},
          {"target", report.target},
          {"precision", report.precision},
          {"nodes", report.nodes},
          {"flops", report.flops},
          {"uncounted", report.uncounted},
          {"engines", engines},
          {"fallbacks", fallbacks},
          {"rewritten", report.rewritten},
          {"fp16", toJson(report.fp16)},
          {"bf16", toJson(report.bf16)},
          {"int8", toJson(report.int8)},
          {"accuracy", toJson(report.accuracy)},
          {"verification", toJson(report.verification)},
          {"warnings", report.warnings},
          {"seconds", report.seconds}};
}

Json toJson(const InspectReport& report, const std::filesystem::path& model) {
  Json custom = Json::array();
  for (const CustomOp& op : report.customOps) {
    custom.push_back({{"domain", op.domain}, {"op", op.op}, {"count", op.count}});
  }
  return {{"model", model.string()},
          {"producer", textOrNull(report.producer)},
          {"opsets", report.opsets},
          {"inputs", toJson(report.inputs)},
          {"outputs", toJson(report.outputs)},
          {"head", textOrNull(report.head)},
          {"classes", report.classes > 0 ? Json(report.classes) : Json()},
          {"task", report.head.empty() ? Json() : Json(nameOf(report.task))},
          {"text_role", textOrNull(report.textRole)},
          {"nms", textOrNull(report.nms)},
          {"custom_ops", custom},
          {"nodes", report.nodes},
          {"parameters", report.parameters},
          {"bytes", report.bytes},
          {"flops", report.flops ? Json(*report.flops) : Json()},
          {"other_flops", report.otherFlops ? Json(*report.otherFlops) : Json()},
          {"uncounted", report.uncounted},
          {"findings", toJson(report.findings)}};
}

Json toJson(const VerifyReport& report) {
  return {{"agree", report.agree},
          {"difference", textOrNull(report.difference)},
          {"node", textOrNull(report.node)},
          {"batch_sizes", report.batchSizes},
          {"largest_difference", report.largestDifference},
          {"detections", report.detections},
          {"ties", report.ties},
          {"unchecked", report.unchecked},
          {"outputs", toJson(report.outputs)}};
}

Json toJson(const BenchReport& report) {
  Json models = Json::array();
  for (const ModelTiming& timing : report.models) {
    Json nodes = Json::array();
    for (const ModelTiming::Node& node : timing.nodes) {
      nodes.push_back({{"name", node.name},
                       {"op", node.op},
                       {"median_ms", node.median},
                       {"share", node.share}});
    }
    models.push_back({{"model", timing.model.string()},
                      {"inputs", toJson(timing.inputs)},
                      {"median_ms", timing.median},
                      {"p10_ms", timing.p10},
                      {"p90_ms", timing.p90},
                      {"min_ms", timing.fastest},
                      {"speedup", timing.speedup},
                      {"nodes", nodes}});
  }
  return {{"ort", report.ortVersion},
          {"runs", report.runs},
          {"models", models},
          {"warnings", report.warnings}};
}

Json toJson(const EvalReport& report) {
  Json models = Json::array();
  for (const ModelEvaluation& model : report.models) models.push_back(toJson(model));
  return {{"data", report.data.string()},      {"format", report.format},
          {"images", report.images},           {"labels", report.labels},
          {"backgrounds", report.backgrounds}, {"models", models},
          {"warnings", report.warnings},       {"seconds", report.seconds}};
}

Json toJson(const DoctorReport& report) {
  Json drivers = Json::array();
  for (const GpuDriver& driver : report.drivers) {
    drivers.push_back({{"vendor", driver.vendor},
                       {"supports", textOrNull(driver.supports)},
                       {"devices", driver.devices},
                       {"problem", textOrNull(driver.problem)}});
  }
  return {{"ok", report.ok()},
          {"ort", report.ort.string()},
          {"version", textOrNull(report.version)},
          {"platform", report.platform},
          {"official", textOrNull(report.official)},
          {"providers", toJson(report.providers)},
          {"op_libraries", toJson(report.opLibraries)},
          {"drivers", drivers},
          {"findings", toJson(report.findings)}};
}

Json toJson(const FileResult& result, Task task) {
  Json json = {{"image", result.file.string()}};
  if (result.frame) json["frame"] = *result.frame;
  if (!result.error.empty()) json["error"] = result.error;
  if (!result.arrays.empty()) json["npz"] = result.arrays.string();
  if (task == Task::kRaw || (!result.error.empty() && result.detections.empty())) return json;
  json["detections"] = Json::array();
  for (const Detection& detection : result.detections) {
    json[task == Task::kClassify ? "classes" : "detections"].push_back(toJson(detection, task));
  }
  return json;
}

Json toJson(const OcrResult& result) {
  Json json = {{"image", result.file.string()}};
  if (result.frame) json["frame"] = *result.frame;
  if (!result.error.empty()) json["error"] = result.error;
  if (!result.error.empty() && result.lines.empty()) return json;
  const auto rounded = [](double value, double scale) { return std::round(value * scale) / scale; };
  Json& lines = json["lines"] = Json::array();
  for (const TextLine& line : result.lines) {
    Json polygon = Json::array();
    for (const auto& [x, y] : line.polygon) polygon.push_back({rounded(x, 10), rounded(y, 10)});
    lines.push_back(
        {{"polygon", polygon}, {"text", line.text}, {"score", rounded(line.score, 1e4)}});
  }
  return json;
}

Json toJson(const TritonReport& report) {
  return {{"folder", report.folder.string()},
          {"name", report.name},
          {"max_batch", report.maxBatch},
          {"inputs", toJson(report.inputs)},
          {"outputs", toJson(report.outputs)},
          {"libraries", report.libraries},
          {"verification", toJson(report.verification)},
          {"warnings", report.warnings}};
}

std::string toLine(const Json& json) {
  if (json.is_string()) return stringLiteral(json.get_ref<const std::string&>());
  if (json.is_primitive() || (json.is_array() && std::ranges::all_of(json, &Json::is_number))) {
    return json.dump();
  }
  std::string line;
  for (const auto& item : json.items()) {
    if (!line.empty()) line += ',';
    if (json.is_object()) line += stringLiteral(item.key()) + ':';
    line += toLine(item.value());
  }
  return json.is_object() ? '{' + line + '}' : '[' + line + ']';
}

}  // namespace graft::report
