#include "passes/repair.h"

#include <map>

#include "graph/builder.h"
#include "graph/shapes.h"
#include "graph/tensor_proto.h"
#include "passes/repair_mxnet.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using graph::Node;
using graph::Value;
using Findings = std::vector<Finding>;
using Severity = Finding::Severity;

void mendMetadata(graph::Model& model, Findings& findings) {
  std::map<std::string, int> counts;
  for (const auto& entry : model.header().metadata_props()) ++counts[entry.key()];
  for (const auto& [key, count] : counts) {
    if (count == 1) continue;
    findings.push_back(
        {"duplicate-metadata", Severity::kWarning,
         fmt::format("the metadata has {} entries for '{}', which fails ONNX's checker; "
                     "the last one counts",
                     count, key)});
    model.setMetadata(key, model.metadata(key).value_or(""));
  }
}

// These lists moved from an attribute to an input in opset 13.
void mendLists(graph::Model& model, Findings& findings) {
  std::optional<graph::Rewriter> rewriter;
  const bool wantsInput = model.opset() >= 13;
  for (Node* node : model.graph().nodes()) {
    if (!node->isAnyOf({"ReduceSum", "Split", "Squeeze", "Unsqueeze"})) {
      continue;
    }
    const char* name = node->is("Split") ? "split" : "axes";
    const bool misplaced =
        wantsInput ? node->attribute(name) != nullptr : node->optionalInput(1) != nullptr;
    const auto list = misplaced ? node->ints(name, 1) : std::nullopt;
    if (!list) continue;
    findings.push_back(
        {"opset-form", Severity::kError,
         fmt::format("{} has its `{}` as an {}, which opset {} does not allow", node->describe(),
                     name, wantsInput ? "attribute" : "input", model.opset())});
    if (!rewriter) rewriter.emplace(model, "graft/repair/");
    if (wantsInput) {
      graph::Rewriter::removeAttribute(*node, name);
      rewriter->setInput(*node, 1, graph::Builder(*rewriter).ints(*list));
    } else {
      graph::Rewriter::setAttribute(*node, graph::intsAttribute(name, *list));
      rewriter->keepInputs(*node, 1);
    }
  }
  if (rewriter) rewriter->finish();
}

bool contradicts(const Shape& declared, const Shape& inferred) {
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; };
  return !std::ranges::equal(declared, inferred, agree);
}

void mendDeclarations(graph::Model& model, const graph::ShapeTable& table, Findings& findings) {
  std::vector<std::string> types;
  std::vector<std::string> shapes;
  graph::Rewriter(model, "graft/repair/").redeclare([&](const Value& value, onnx::TypeProto& type) {
    const graph::ShapeTable::Entry& known = table.at(value);
    if (value.producer() == nullptr || !type.has_tensor_type()) return;
    const auto declaredType = static_cast<ElementType>(type.tensor_type().elem_type());
    if (known.type != declaredType && declaredType != ElementType::kUnknown &&
        known.type != ElementType::kUnknown) {
      types.push_back(fmt::format("'{}' is declared as {}, but is {}", value.name(),
                                  nameOf(declaredType), nameOf(known.type)));
      type.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(known.type));
    }
    const std::optional<Shape> declared = graph::shapeFrom(type);
    if (declared && known.shape && contradicts(*declared, *known.shape)) {
      shapes.push_back(fmt::format("'{}' is declared as {}, but is {}", value.name(),
                                   describe(*declared), describe(*known.shape)));
      type = graph::tensorType(known.type, *known.shape);
    }
  });
  const auto report = [&](const char* id, Severity severity, const std::vector<std::string>& all) {
    if (all.empty()) return;
    findings.push_back(
        {id, severity,
         all[0] + (all.size() > 1 ? fmt::format("; {} more are wrong too", all.size() - 1) : "")});
  };
  report("declared-type", Severity::kError, types);
  report("declared-shape", Severity::kWarning, shapes);
}

}  // namespace

Findings repairFile(graph::Model& model) {
  Findings findings;
  mendMetadata(model, findings);
  mendLists(model, findings);
  graph::ShapeTable table = graph::inferShapes(model);
  std::ranges::move(repairMxnetExport(model, table), std::back_inserter(findings));
  mendDeclarations(model, table, findings);
  return findings;
}

Findings repairRowCounts(graph::Model& model, const graph::ShapeTable& measured) {
  Findings findings;
  graph::Rewriter(model, "graft/repair/").redeclare([&](const Value& value, onnx::TypeProto& type) {
    const graph::ShapeTable::Entry& info = measured.at(value);
    const std::optional<Shape> declared = graph::shapeFrom(type);
    if (!info.measured || !info.shape || !declared || declared->size() != info.shape->size() ||
        !contradicts(*declared, *info.shape)) {
      return;
    }
    for (int i = 0; i < std::ssize(*declared); ++i) {
      if ((*declared)[i] != (*info.shape)[i]) {
        type.mutable_tensor_type()->mutable_shape()->mutable_dim(i)->clear_dim_value();
      }
    }
    if (!value.isOutput()) return;
    findings.push_back(
        {"declared-shape", Severity::kWarning,
         fmt::format(
             "'{}' is declared as {}, but was {} in a run; ONNX Runtime takes the declared size "
             "for its number of rows",
             value.name(), describe(*declared), describe(*info.shape))});
  });
  return findings;
}

}  // namespace graft::passes
