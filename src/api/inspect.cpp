#include "graft/inspect.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "graph/tensor_proto.h"
#include "inspect/inspection.h"
#include "runtime/library.h"
#include "runtime/time_limit.h"
#include "support/text.h"

namespace graft {
namespace {

void countContents(const graph::Model& model, InspectReport& report) {
  model.graph().forEachNode([&](const graph::Node&) { ++report.nodes; });
  report.customOps = inspection::customOpsOf(model);

  onnx::ModelProto outline = model.toProto(graph::Graph::Weights::kSmallOnly);
  uint64_t weights = 0;
  graph::forEachTensor(outline, [&](const onnx::TensorProto& tensor) {
    const bool index = tensor.data_type() == onnx::TensorProto::INT64;
    if (!index) {
      report.parameters += elementCount(Shape(tensor.dims().begin(), tensor.dims().end()));
    }
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
      weights += graph::rawSize(tensor).value_or(0);
    }
  });
  if (weights > report.bytes) report.bytes = weights + outline.ByteSizeLong();
}

}  // namespace

std::vector<CustomOp> inspection::customOpsOf(const graph::Model& model) {
  std::map<std::pair<std::string, std::string>, int64_t> custom;
  const auto isFunction = [&](const graph::Node& node) {
    return std::ranges::any_of(
        model.header().functions(), [&](const onnx::FunctionProto& function) {
          return function.name() == node.op() && function.domain() == node.domain();
        });
  };
  model.graph().forEachNode([&](const graph::Node& node) {
    const std::string domain = node.isStandard() ? "" : node.domain();
    if (onnx::OpSchemaRegistry::Schema(node.op(), domain) == nullptr && !isFunction(node)) {
      ++custom[{node.domain(), node.op()}];
    }
  });
  std::vector<CustomOp> ops;
  ops.reserve(custom.size());
  for (const auto& [name, count] : custom) ops.push_back({name.first, name.second, count});
  return ops;
}

InspectReport inspect(const std::filesystem::path& model, const InspectOptions& options) try {
  load::LoadedModel loaded(model, {.ort = options.ort});
  runtime::loadLibrary(options.ort);
  const onnx::ModelProto& header = loaded.model.header();
  InspectReport report{.producer = fmt::format("{}{}{}", header.producer_name(),
                                               header.producer_version().empty() ? "" : " ",
                                               header.producer_version()),
                       .inputs = loaded.describeInputs(),
                       .outputs = loaded.describeOutputs(),
                       .bytes = loaded.origin.bytes,
                       .textRole = std::string(passes::roleName(loaded.textRole()))};
  for (const auto& entry : header.opset_import()) {
    report.opsets[entry.domain().empty() ? "ai.onnx" : std::string(entry.domain())] =
        entry.version();
  }
  if (const graph::Node* nms = detect::findNms(loaded.model)) report.nms = nms->describe();
  countContents(loaded.model, report);
  inspection::examine(loaded, report);

  std::filesystem::path mended = model.has_filename() ? model : model.parent_path();
  mended.replace_filename(mended.stem().string() + "-mended.onnx");
  const std::string start =
      fmt::format("graft convert {} -o {}", shellWord(model.string()), shellWord(mended.string()));
  for (Finding& finding : report.findings) {
    std::string& command = finding.command;
    command = command == inspection::kNoRemedy
                  ? ""
                  : fmt::format("{}{}{}", start, command.empty() ? "" : " ", command);
  }
  std::ranges::stable_sort(report.findings, {}, &Finding::severity);
  return report;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
