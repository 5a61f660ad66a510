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

Verdict checkTypes(const Site& site) {
  for (size_t i = 0; i < 2; ++i) {
    if (site.type(i) == kFloat || site.type(i) == kHalf) continue;
    return {.refusal = site.type(i) == kUnknown ? "the type of its inputs is not known"
                                                : "it computes in " + nameOf(site.type(i))};
  }
  return {};
}

Verdict checkRoiAlign(const Site& site) {
  for (const char* name : {"output_height", "output_width", "sampling_ratio"}) {
    if (site.integer(name, 1) > 1024) return {.refusal = fmt::format("its {} is over 1024", name)};
  }
  return checkTypes(site);
}

Values roiAlign(Builder& build, const Site& site) {
  constexpr const char* kShift = "coordinate_transformation_mode";
  const char* usual = build.opset() < 16 ? "output_half_pixel" : "half_pixel";
  return {addOurs(build, "RoiAlign", {site.input(0), site.input(1), site.input(2)},
                  {intAttribute("output_height", site.integer("output_height", 1)),
                   intAttribute("output_width", site.integer("output_width", 1)),
                   intAttribute("sampling_ratio", site.integer("sampling_ratio", 0)),
                   graph::floatAttribute("spatial_scale", site.real("spatial_scale", 1)),
                   stringAttribute("mode", site.text("mode", "avg")),
                   stringAttribute(kShift, site.text(kShift, usual))})};
}

Verdict checkGridSample(const Site& site) {
  const int64_t rank = std::max(site.rank(0), site.rank(1));
  if (rank == 3 || rank > 5) return {.refusal = "it is not in two or three dimensions"};
  return checkTypes(site);
}

Values fusedGridSample(Builder& build, const Site& site) {
  std::string mode = site.text("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const bool mixed = site.type(0) != site.type(1);
  Value* y = addOurs(build, "GridSample",
                     mixed ? Values{site.wide(build, 0), site.wide(build, 1)}
                           : Values{site.input(0), site.input(1)},
                     {stringAttribute("mode", mode),
                      stringAttribute("padding_mode", site.text("padding_mode", "zeros")),
                      intAttribute("align_corners", site.integer("align_corners", 0))});
  return {mixed ? site.narrow(build, y) : y};
}

Verdict checkDeformConv(const Site& site) {
  if (site.rank(1) >= 0 && site.rank(1) != 4) return {.refusal = "it is not in two dimensions"};
  const std::string fault = DeformNode(site).fault();
  return fault.empty() ? checkTypes(site) : Verdict{.refusal = fault};
}

Values deformConv(Builder& build, const Site& site) {
  return {addOurs(build, "DeformConv", {site.node.inputs().begin(), site.node.inputs().end()},
                  DeformNode(site).attributes())};
}

Values nms(Builder& build, const Site& site) {
  return {addOurs(build, "NonMaxSuppression",
                  {site.node.inputs().begin(), site.node.inputs().end()},
                  {intAttribute("center_point_box", site.integer("center_point_box", 0))})};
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
