#include "passes/substitute/fuse.h"

#include "passes/substitute/deform_node.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::intAttribute;
using graph::stringAttribute;
using graph::Value;
using enum ElementType;

Verdict checkTypes(const NodeContext& context) {
  for (size_t i = 0; i < 2; ++i) {
    if (context.type(i) == kFloat || context.type(i) == kHalf) continue;
    return {.refusal = context.type(i) == kUnknown ? "the type of its inputs is not known"
                                                   : "it computes in " + nameOf(context.type(i))};
  }
  return {};
}

Verdict checkRoiAlign(const NodeContext& context) {
  for (const char* name : {"output_height", "output_width", "sampling_ratio"}) {
    if (context.integer(name, 1) > 1024) {
      return {.refusal = fmt::format("its {} is over 1024", name)};
    }
  }
  return checkTypes(context);
}

Values roiAlign(Builder& build, const NodeContext& context) {
  constexpr const char* kShift = "coordinate_transformation_mode";
  const char* usual = build.opset() < 16 ? "output_half_pixel" : "half_pixel";
  return {addOurs(build, "RoiAlign", {context.input(0), context.input(1), context.input(2)},
                  {intAttribute("output_height", context.integer("output_height", 1)),
                   intAttribute("output_width", context.integer("output_width", 1)),
                   intAttribute("sampling_ratio", context.integer("sampling_ratio", 0)),
                   graph::floatAttribute("spatial_scale", context.real("spatial_scale", 1)),
                   stringAttribute("mode", context.text("mode", "avg")),
                   stringAttribute(kShift, context.text(kShift, usual))})};
}

Verdict checkGridSample(const NodeContext& context) {
  const int64_t rank = std::max(context.rank(0), context.rank(1));
  if (rank == 3 || rank > 5) return {.refusal = "it is not in two or three dimensions"};
  return checkTypes(context);
}

Values fusedGridSample(Builder& build, const NodeContext& context) {
  std::string mode = context.text("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const bool mixed = context.type(0) != context.type(1);
  Value* y = addOurs(build, "GridSample",
                     mixed ? Values{context.wide(build, 0), context.wide(build, 1)}
                           : Values{context.input(0), context.input(1)},
                     {stringAttribute("mode", mode),
                      stringAttribute("padding_mode", context.text("padding_mode", "zeros")),
                      intAttribute("align_corners", context.integer("align_corners", 0))});
  return {mixed ? context.narrow(build, y) : y};
}

Verdict checkDeformConv(const NodeContext& context) {
  if (context.rank(1) >= 0 && context.rank(1) != 4) {
    return {.refusal = "it is not in two dimensions"};
  }
  const std::string fault = DeformNode(context).fault();
  return fault.empty() ? checkTypes(context) : Verdict{.refusal = fault};
}

Values deformConv(Builder& build, const NodeContext& context) {
  return {addOurs(build, "DeformConv", {context.node.inputs().begin(), context.node.inputs().end()},
                  DeformNode(context).attributes())};
}

Values nms(Builder& build, const NodeContext& context) {
  return {addOurs(build, "NonMaxSuppression",
                  {context.node.inputs().begin(), context.node.inputs().end()},
                  {intAttribute("center_point_box", context.integer("center_point_box", 0))})};
}

}  // namespace

const Rules& fusingRules() {
  static const Rules rules = {{"RoiAlign", {""}, "", checkRoiAlign, roiAlign},
                              {"GridSample", {""}, "", checkGridSample, fusedGridSample},
                              {"DeformConv", {""}, "", checkDeformConv, deformConv},
                              {"NonMaxSuppression", {""}, "", always(0), nms}};
  return rules;
}

Value* addOurs(Builder& build, std::string op, Values inputs,
               std::vector<graph::Attribute> attributes) {
  attributes.push_back(intAttribute("format_version", 1));
  return &build.rewriter()
              .add({std::move(op), std::move(inputs), std::move(attributes), 1, "ai.graft"})
              .output();
}

}  // namespace graft::passes
