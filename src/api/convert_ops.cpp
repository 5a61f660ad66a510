// --lower and --fuse: between the library's ops and standard ones.
#include <onnx/defs/schema.h>

#include "api/conversion.h"
#include "detect/plugins/lower.h"
#include "detect/plugins/plugin.h"
#include "passes/execution.h"
#include "passes/ort_ops/lower.h"
#include "passes/substitute/fuse.h"
#include "passes/substitute/lower.h"
#include "verify/replacements.h"

namespace graft::api {
namespace {

bool hasNode(const graph::Model& model, const std::function<bool(graph::Node&)>& wanted) {
  bool found = false;
  model.graph().forEachNode([&](graph::Node& node) { found = found || wanted(node); });
  return found;
}

// An open batch is measured at 2, since an axis of 1 could stand anywhere.
passes::ModelInfo factsFor(Conversion& conversion, const passes::Rules& rules) {
  passes::ModelInfo info{.askedOpset = conversion.options.opset};
  const graph::Model& model = conversion.model;
  if (!hasNode(model, [&](graph::Node& node) { return passes::findRule(rules, node); })) {
    return info;
  }
  try {
    const passes::Inputs& inputs = conversion.inputs();
    info.fixedSizes = !inputs.hasOpenSize();
    info.shapes = inputs.hasOpenBatch()
                      ? passes::measureShapes(model, inputs, 2, conversion.session)
                      : conversion.measurement().shapes;
  } catch (const Error&) {
    info.shapes = graph::inferShapes(model);  // the rules say if they need more
  }
  return info;
}

void lowerPlugins(Conversion& conversion) {
  if (std::ranges::none_of(conversion.model.graph().nodes(),
                           [](graph::Node* node) { return detect::canLower(*node); })) {
    return;
  }
  if (conversion.options.verify) verify::checkPluginLowering(conversion);
  std::ranges::move(
      detect::lowerNms(conversion.model, conversion.measurement(), conversion.report.warnings),
      std::back_inserter(conversion.report.lowered));
  conversion.changed();
}

void listUnlowered(Conversion& conversion, const passes::ModelInfo& info) {
  conversion.model.graph().forEachNode([&](graph::Node& node) {
    const std::string domain = node.isStandard() ? "" : node.domain();
    if (onnx::OpSchemaRegistry::Schema(node.op(), domain) != nullptr) return;
    if (passes::isOrtOp(node, conversion.model.opset())) return;  // lowerOrtOps() has said why
    std::string why = "it has no standard form in Graft";
    if (detect::canLower(node)) {
      why = "it lies in a nested graph";
    } else if (detect::readPlugin(node)) {
      why =
          "no standard op has the IoU of caffeSemantics=0; --nms onnx replaces it with the plain "
          "one";
    } else if (const passes::Rule* rule = passes::findRule(passes::loweringRules(), node)) {
      why = rule->check({node, info}).refusal;
    }
    conversion.report.warnings.push_back(
        fmt::format("{} is not lowered: {}", node.describe(), why));
  });
}

bool hasDeformConv(const graph::Model& model) {
  return hasNode(model, [](graph::Node& node) { return node.is("DeformConv"); });
}

void noteDeformConv(Conversion& conversion) {
  if (conversion.options.verify && !passes::runsDeformConv(conversion.session)) {
    conversion.report.verification.unchecked.emplace_back(
        "the standard DeformConv itself, which this ONNX Runtime lacks; GridSample and MatMul "
        "stood "
        "in for it");
  }
}

}  // namespace

void lowerOrtOps(Conversion& conversion) {
  if (!passes::hasOrtOps(conversion.model)) return;
  const std::optional<verify::Original> original = conversion.snapshot();
  const std::vector<std::string> lowered = passes::lowerOrtOps(
      conversion.model, [&] { return conversion.measurement().shapes; },
      conversion.report.warnings);
  if (lowered.empty()) return;
  std::ranges::copy(lowered, std::back_inserter(conversion.report.lowered));
  conversion.changed();
  if (original && !conversion.checkAgainst(original, verify::Demand::kNothing)) {
    conversion.report.verification.unchecked.emplace_back(
        "the lowering of ONNX Runtime's own ops, as the model does not run; --sample gives inputs");
  }
}

void lower(Conversion& conversion) {
  const bool hadDeformConv = hasDeformConv(conversion.model);
  lowerPlugins(conversion);
  const passes::Rules& rules = passes::loweringRules();
  const passes::ModelInfo info = factsFor(conversion, rules);
  if (conversion.options.verify) verify::checkRules(conversion, rules, info);
  std::ranges::move(passes::substitute(conversion.model, rules, info, "graft/lower/"),
                    std::back_inserter(conversion.report.lowered));
  conversion.changed();
  listUnlowered(conversion, info);
  if (!hadDeformConv && hasDeformConv(conversion.model)) {
    conversion.report.warnings.emplace_back(
        "ONNX Runtime 1.24 and older lack DeformConv; with --opset 16, 17 or 18 it is written as "
        "GridSample and MatMul");
    noteDeformConv(conversion);
  }
  if (auto& nms = conversion.settings.nms; nms && nms->form == NmsForm::kFused) {
    nms->form = NmsForm::kOnnx;
  }
}

void fuse(Conversion& conversion) {
  const passes::Rules& rules = passes::fusingRules();
  const passes::ModelInfo info = factsFor(conversion, rules);
  if (hasDeformConv(conversion.model)) noteDeformConv(conversion);
  if (conversion.options.verify) verify::checkRules(conversion, rules, info);
  std::vector<std::string>& fused = conversion.report.fused;
  fused = passes::fuseAttention(conversion.model, info.shapes);
  std::ranges::move(passes::substitute(conversion.model, rules, info, "graft/fuse/"),
                    std::back_inserter(fused));
  conversion.changed();
  Warnings& warnings = conversion.report.warnings;
  const size_t before = warnings.size();
  conversion.model.graph().forEachNode([&](graph::Node& node) {
    if (const passes::Rule* rule = passes::findRule(rules, node)) {
      warnings.push_back(
          fmt::format("{} is not fused: {}", node.describe(), rule->check({node, info}).refusal));
    }
  });
  if (fused.empty() && warnings.size() == before) {
    warnings.emplace_back("the model has no node that --fuse replaces");
  }
}

}  // namespace graft::api
