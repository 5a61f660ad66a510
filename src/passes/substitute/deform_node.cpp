#include "passes/substitute/deform_node.h"

namespace graft::passes {
namespace {

std::vector<int64_t> listOf(const NodeContext& context, const char* name, int64_t fallback) {
  std::vector<int64_t> values;
  for (const double value : context.numbers(name)) {
    values.push_back(value >= 0 && value <= INT32_MAX ? static_cast<int64_t>(value) : -1);
  }
  if (values.size() < 2) values.assign(2, values.empty() ? fallback : int64_t{values[0]});
  return values;
}

}  // namespace

DeformNode::DeformNode(const NodeContext& context) {
  const bool standard = context.node.op() == "DeformConv";
  const bool mmcv = context.node.op().starts_with("MMCV");
  places = {0, 3, 1, 4, 2};
  if (standard) places = {0, 1, 2, 3, 4};
  if (context.node.op() == "MMCVDeformConv2d") places = {0, 2, 1, 3, 4};
  strides = listOf(context, standard ? "strides" : "stride", 1);
  dilations = listOf(context, standard ? "dilations" : "dilation", 1);
  pads = listOf(context, standard ? "pads" : "padding", 0);
  if (pads.size() == 2) {
    pads = {pads[0], pads[1], pads[0], pads[1]};
  } else if (!standard) {
    std::swap(pads[1], pads[2]);
  }
  groups = context.integer(mmcv ? "groups" : "group", 1);
  const char* plugin = mmcv ? "deform_groups" : "deformable_group";
  offsetGroups = context.integer(standard ? "offset_group" : plugin, 1);
}

std::string DeformNode::fault() const {
  if (strides.size() != 2 || dilations.size() != 2 || pads.size() != 4) {
    return "it is not in two dimensions";
  }
  const int64_t minimum = std::min({strides[0], strides[1], dilations[0], dilations[1], groups,
                                    offsetGroups, std::ranges::min(pads) + 1});
  return minimum < 1 ? "a stride, dilation, padding or number of groups is out of range" : "";
}

Values DeformNode::inputs(graph::Builder& build, const NodeContext& context) const {
  Values values;
  for (const size_t place : places) values.push_back(context.wide(build, place));
  for (size_t i = 0; i < 3; ++i) context.input(places[i]);  // throws if one is missing
  while (values.back() == nullptr) values.pop_back();
  return values;
}

std::vector<graph::Attribute> DeformNode::attributes() const {
  return {graph::intsAttribute("strides", strides), graph::intsAttribute("dilations", dilations),
          graph::intsAttribute("pads", pads), graph::intAttribute("group", groups),
          graph::intAttribute("offset_group", offsetGroups)};
}

}  // namespace graft::passes
