// Conditions on ops that read shapes or move data.
#include <numeric>

#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

bool sliceTheShape(const Edit& edit) {
  return edit.replaceWith({edit.build.slice(edit.build.op("Shape", {edit.input()}), 0,
                                            edit.node.intAttribute("start", 0),
                                            edit.node.intAttribute("end", INT32_MAX))});
}

// All parts but the last have the length rounded up.
bool writeSplitSizes(const Edit& edit) {
  graph::Builder& build = edit.build;
  const int64_t parts = std::ssize(edit.node.outputs());
  const int64_t axis = edit.node.intAttribute("axis", 0);
  const Shape shape = edit.info.shape(edit.node.input(0)).value_or(Shape{});
  if (const int64_t length = shape.empty() ? kDynamic : shape.at(axisOf(axis, std::ssize(shape)));
      length >= 0) {
    Ints sizes(parts, (length + parts - 1) / parts);
    sizes.back() = length - sizes.back() * (parts - 1);
    edit.setInput(1, build.ints(sizes));
  } else {
    Value* all = build.dim(edit.input(), axis);
    Values sizes(parts, build.div(build.add(all, build.ints({parts - 1})), build.ints({parts})));
    sizes.back() = build.sub(all, build.mul(sizes.back(), build.ints({parts - 1})));
    edit.setInput(1, build.concat(sizes, 0));
  }
  return edit.remove("num_outputs");
}

bool slicesUnnamedAxes(const Node& node, const ValueInfo& info) {
  if (node.inputs().size() < 3 || node.optionalInput(3) != nullptr) return false;
  return node.inputs().size() > 3 || (info.usualCount(node.input(1)) >= 0 &&
                                      info.usualCount(node.input(1)) != info.rank(node.input(0)));
}

bool nameSliceAxes(const Edit& edit) {
  const int64_t count = edit.info.usualCount(edit.node.input(1));
  const ElementType type = edit.info.type(edit.node.input(1));
  if (count < 0 || type == kUnknown) return false;
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return edit.setInput(3, edit.build.constant(Tensor::of<int64_t>({count}, axes).cast(type)));
}

bool padAllAxes(const Edit& edit) {
  graph::Builder& build = edit.build;
  const std::optional<Ints> axes = edit.node.ints("", 3);
  const int64_t rank = edit.rank();
  if (!axes || rank < 0) return false;
  const int64_t count = std::ssize(*axes);
  Ints places(2 * rank, 2 * count);  // of a zero behind the given pads
  for (int64_t i = 0; i < 2 * count; ++i) {
    places.at(axisOf((*axes)[i % count], rank) + i / count * rank) = i;
  }
  edit.setInput(
      1, build.gather(build.concat({edit.input(1), build.ints({0})}, 0), build.ints(places)));
  return edit.keepInputs(edit.node.optionalInput(2) == nullptr ? 2 : 3);
}

bool padsInwards(const Node& node, const ValueInfo&) {
  return std::ranges::any_of(node.ints("pads", 1).value_or(Ints{}),
                             [](int64_t pad) { return pad < 0; });
}

bool sliceAfterPadding(const Edit& edit) {
  if (edit.node.optionalInput(1) == nullptr || edit.node.optionalInput(3) != nullptr ||
      textDiffers("mode", "constant")(edit.node, edit.info)) {
    return false;
  }
  const Ints pads = edit.node.ints("", 1).value();
  Ints outwards = pads;
  for (int64_t& pad : outwards) pad = std::max<int64_t>(pad, 0);
  Values operands = edit.inputs();
  operands[1] = edit.build.ints(outwards);
  Value* result = edit.copy(operands)[0];
  const int64_t rank = std::ssize(pads) / 2;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t begin = outwards[axis] - pads[axis];
    const int64_t end = pads[rank + axis] < 0 ? pads[rank + axis] : INT32_MAX;
    if (begin > 0 || end < 0) result = edit.build.slice(result, axis, begin, end);
  }
  return edit.replaceWith({result});
}

// Its length is the rank of the result.
bool hasShapeOfOpenLength(const Node& node, const ValueInfo& info) {
  const Value* shape = node.optionalInput(node.is("ConstantOfShape") ? 0 : 1);
  const Node* source = shape == nullptr ? nullptr : shape->producer();
  if (source == nullptr || isStatic(info.shape(*shape).value_or(Shape{kDynamic}))) return false;
  const auto cutByContents = [&](const Value* part) {
    const Node* cut = part->producer();
    if (cut == nullptr || !cut->is("Slice")) return false;
    return std::ranges::any_of(cut->inputs().subspan(1), [&](const Value* v) {
      return v != nullptr && !info.isFromShapes(*v);
    });
  };
  return source->is("Concat") ? std::ranges::any_of(source->inputs(), cutByContents)
                              : cutByContents(shape);
}

void addCuts(Table& table) {
  table.push_back({"shape-range",
                   {"Shape"},
                   {8, 10},
                   {"TensorRT may ignore its start and end"},
                   [](const Node& node, const ValueInfo&) {
                     return node.intAttribute("start", 0) != 0 || node.attribute("end") != nullptr;
                   },
                   {"A Slice of the whole shape", sliceTheShape},
                   kMisread});
  table.push_back(
      {"split-count",
       {"Split"},
       {8, 10},
       {"TensorRT may round the lengths of its parts down"},
       [](const Node& node, const ValueInfo&) { return node.attribute("num_outputs") != nullptr; },
       {"The lengths are written out", writeSplitSizes},
       kMisread});
  table.push_back({"slice-axes",
                   {"Slice"},
                   {},
                   {"TensorRT needs its axes named, unless it cuts them all"},
                   slicesUnnamedAxes,
                   {"They are written out", nameSliceAxes}});
  table.push_back(
      {"pad-some-axes",
       {"Pad"},
       {8, 10},
       {"TensorRT needs pads for all axes"},
       [](const Node& node, const ValueInfo&) { return node.optionalInput(3) != nullptr; },
       {"The other axes are filled in", padAllAxes}});
  table.push_back({"pad-negative",
                   {"Pad"},
                   {8, 10},
                   {"TensorRT takes no negative pads", "cut with a Slice"},
                   padsInwards,
                   {"A Slice cuts, where it pads with a constant", sliceAfterPadding}});
  table.push_back(
      {"pad-wrap",
       {"Pad"},
       {8, 8},
       {"TensorRT 8.6 lacks the mode 'wrap'", "--target tensorrt-10"},
       [](const Node& node, const ValueInfo&) { return textOf(node, "mode") == "wrap"; }});
}

void addScatters(Table& table) {
  table.push_back({"scatter-reduction",
                   {"ScatterND"},
                   {},
                   {"TensorRT's ScatterND only overwrites", "use ScatterElements"},
                   textDiffers("reduction", "none")});
  table.push_back({"scatter-plugin",
                   {"ScatterElements"},
                   {8, 8},
                   {"TensorRT 8.6 scatters without a reduction"},
                   textDiffers("reduction", "none"),
                   {},
                   kMisread});
  table.push_back({"cache-axis",
                   {"TensorScatter"},
                   {},
                   {"TensorRT updates a cache of 4 axes, linearly along the third"},
                   [](const Node& node, const ValueInfo& info) {
                     return rankOutside(4, 4)(node, info) ||
                            axisOf(node.intAttribute("axis", -2), 4) != 2 ||
                            textDiffers("mode", "linear")(node, info);
                   }});
}

}  // namespace

void addLayout(Table& table) {
  addCuts(table);
  addScatters(table);
  const auto isOpen = [](const Node& node, const ValueInfo& info) {
    return !hasFixedShape(node.input(0), info);
  };
  table.push_back({"fixed-shape",
                   {"EyeLike"},
                   {},
                   {"TensorRT needs its shape at build time", "fix the input's shape"},
                   isOpen});
  table.push_back({"squeeze-all",
                   {"Squeeze"},
                   {},
                   {"TensorRT needs its axes named, unless the shape is fixed", "name them"},
                   [=](const Node& node, const ValueInfo& info) {
                     return node.attribute("axes") == nullptr && node.optionalInput(1) == nullptr &&
                            isOpen(node, info);
                   }});
  table.push_back(
      {"shape-length",
       {"ConstantOfShape", "Expand", "Reshape"},
       {},
       {"TensorRT needs the rank of its result at build time", "make the axis a constant"},
       hasShapeOfOpenLength});
  table.push_back({"reverse-rank",
                   {"ReverseSequence"},
                   {},
                   {"TensorRT has it for 2 axes or more"},
                   rankOutside(2, 8)});
}

}  // namespace graft::compiler::conditions
