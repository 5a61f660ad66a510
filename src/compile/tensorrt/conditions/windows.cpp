// Conditions on convolutions and pooling.
#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

int64_t entryOf(const Node& node, const char* key, size_t index, int64_t fallback) {
  const Ints list = intsOf(node, key);
  return index < list.size() ? list[index] : fallback;
}

// The parser puts the odd pixel of `output_shape` at the other end, and drops `output_padding`
// beside `auto_pad`.
bool hasImpliedPads(const Node& node, const ValueInfo& info) {
  const bool grows = std::ranges::any_of(intsOf(node, "output_padding"), std::identity());
  return node.attribute("output_shape") != nullptr ||
         (grows && textDiffers("auto_pad", "NOTSET")(node, info));
}

bool writePads(const Edit& edit) {
  const Node& node = edit.node;
  const std::string mode = textOf(node, "auto_pad", "NOTSET");
  const Ints wanted = intsOf(node, "output_shape");
  if (mode == "VALID" && wanted.empty()) return edit.remove("auto_pad");
  const Shape data = edit.info.shape(node.input(0)).value_or(Shape{});
  const Shape kernel = edit.info.shape(node.input(1)).value_or(Shape{});
  if (kernel.size() < 3 || data.size() != kernel.size() || !isStatic(kernel)) return false;
  const size_t axes = kernel.size() - 2;
  if (wanted.size() < axes) return false;
  Ints pads(2 * axes);
  for (size_t i = 0; i < axes; ++i) {
    const int64_t total = entryOf(node, "strides", i, 1) * (data[2 + i] - 1) +
                          entryOf(node, "output_padding", i, 0) +
                          entryOf(node, "dilations", i, 1) * (kernel[2 + i] - 1) + 1 -
                          wanted[wanted.size() - axes + i];
    if (data[2 + i] < 0 || total < 0) return false;
    pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[axes + i] = total - pads[i];
  }
  edit.remove("auto_pad");
  edit.remove("output_shape");
  return edit.set(graph::intsAttribute("pads", pads));
}

// The rows that `output_padding` adds beyond the pads get only a stored bias.
bool losesBias(const Node& node, const ValueInfo& info) {
  const Ints extra = intsOf(node, "output_padding");
  for (size_t i = 0; i < extra.size(); ++i) {
    if (extra[i] > entryOf(node, "pads", extra.size() + i, 0)) return notStored(2)(node, info);
  }
  return false;
}

bool addBiasAfter(const Edit& edit) {
  if (edit.rank() < 3) return false;
  Shape channels(edit.rank() - 1, 1);
  channels[0] = -1;
  return edit.replaceWith({edit.build.add(edit.copy({edit.input(0), edit.input(1)})[0],
                                          edit.build.reshape(edit.input(2), channels))});
}

// One axis of a pooling window.
struct PoolAxis {
  PoolAxis(const Node& node, const ValueInfo& info, size_t axis)
      : kernel(entryOf(node, "kernel_shape", axis, 1)),
        stride(std::max<int64_t>(entryOf(node, "strides", axis, 1), 1)),
        before(entryOf(node, "pads", axis, 0)),
        after(entryOf(node, "pads", intsOf(node, "kernel_shape").size() + axis, 0)) {
    const Value& map = node.input(0);
    const Shape shape = info.hasFixedSizes() && info.example().find(map) && !info.isUnbounded(map)
                            ? info.example().of(map)
                            : info.shape(map).value_or(Shape{});
    if (2 + axis < shape.size()) size = shape[2 + axis];
  }

  // How far the last window that rounding up gives reaches past the pads.
  int64_t overhang() const { return (stride - (size + before + after - kernel) % stride) % stride; }
  bool mayStartBehind() const {
    return after + (size == kDynamic ? stride - 1 : overhang()) >= kernel;
  }

  int64_t kernel, stride, before, after;
  int64_t size = kDynamic;
};

// ONNX drops a window that starts behind the map, and TensorRT keeps it.
bool keepsEmptyWindow(const Node& node, const ValueInfo& info) {
  const size_t axes =
      node.intAttribute("ceil_mode", 0) == 0 ? 0 : intsOf(node, "kernel_shape").size();
  for (size_t axis = 0; axis < axes; ++axis) {
    if (PoolAxis(node, info, axis).mayStartBehind()) return true;
  }
  return false;
}

bool roundDown(const Edit& edit) {
  const size_t axes = intsOf(edit.node, "kernel_shape").size();
  Ints pads(2 * axes);
  for (size_t i = 0; i < axes; ++i) {
    const PoolAxis axis(edit.node, edit.info, i);
    if (axis.size == kDynamic || textDiffers("auto_pad", "NOTSET")(edit.node, edit.info)) {
      return false;
    }
    const int64_t more = axis.mayStartBehind() ? 0 : axis.overhang();
    if (more > 0 && edit.node.intAttribute("count_include_pad", 0) != 0) return false;
    pads[i] = axis.before;
    pads[axes + i] = axis.after + more;
  }
  edit.remove("ceil_mode");
  return edit.set(graph::intsAttribute("pads", pads));
}

bool hasUnevenPads(const Node& node, const ValueInfo&) {
  const Ints pads = intsOf(node, "pads");
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  return !std::equal(pads.begin(), middle, middle);
}

bool addZeroBias(const Edit& edit) {
  const Shape weights = edit.info.shape(edit.node.input(1)).value_or(Shape{});
  return !weights.empty() && weights[0] > 0 && edit.type() != kUnknown &&
         edit.setInput(3, edit.build.constant(Tensor(edit.type(), {weights[0]})));
}

void addConvolutions(Table& table) {
  table.push_back({"window-rank",
                   {"AveragePool", "Conv", "ConvTranspose", "MaxPool"},
                   {},
                   {"TensorRT's windows have 1 to 3 axes"},
                   rankOutside(3, 5)});
  table.push_back(
      {"transposed-pads",
       {"ConvTranspose"},
       {},
       {"TensorRT derives other pads from its output_shape or auto_pad", "give its pads instead"},
       hasImpliedPads,
       {"The pads are written out, where the sizes are fixed", writePads},
       kMisread});
  table.push_back({"transposed-bias",
                   {"ConvTranspose"},
                   {},
                   {"TensorRT leaves a computed bias out of its output_padding"},
                   losesBias,
                   {"An Add follows it", addBiasAfter},
                   kMisread});
  table.push_back({"deform-rank",
                   {"DeformConv"},
                   {},
                   {"TensorRT deforms over 1 or 2 axes"},
                   rankOutside(3, 4)});
  table.push_back(
      {"deform-pads",
       {"DeformConv"},
       {},
       {"TensorRT's deformable convolution pads both ends alike", "pad the input first"},
       hasUnevenPads});
  table.push_back({"deform-bias",
                   {"DeformConv"},
                   {},
                   {"TensorRT needs a bias beside its mask"},
                   [](const Node& node, const ValueInfo&) {
                     return node.optionalInput(3) == nullptr && node.optionalInput(4) != nullptr;
                   },
                   {"It gets a bias of zeros", addZeroBias}});
}

}  // namespace

void addWindows(Table& table) {
  addConvolutions(table);
  table.push_back({"pool-dilation",
                   {"AveragePool", "LpPool", "MaxPool"},
                   {},
                   {"TensorRT has no dilated pooling"},
                   [](const Node& node, const ValueInfo&) {
                     return std::ranges::any_of(intsOf(node, "dilations"),
                                                [](int64_t step) { return step != 1; });
                   }});
  table.push_back({"pool-ceil",
                   {"AveragePool", "LpPool", "MaxPool"},
                   {},
                   {"with ceil_mode, TensorRT can keep a last window that lies off the map",
                    "fix the input's size"},
                   keepsEmptyWindow,
                   {"Pads take the place of ceil_mode, where the sizes are fixed", roundDown},
                   kMisread});
  table.push_back({"norm-pool-rank",
                   {"LpPool"},
                   {},
                   {"TensorRT has it over 2 or 3 axes", "add an axis of size 1"},
                   rankOutside(4, 5)});
  table.push_back({"norm-order",
                   {"LpNormalization", "LpPool"},
                   {},
                   {"TensorRT has only the norms of order 1 and 2"},
                   [](const Node& node, const ValueInfo&) {
                     return node.intAttribute("p", 2) != 1 && node.intAttribute("p", 2) != 2;
                   }});
  table.push_back(
      {"norm-sign",
       {"GlobalLpPool"},
       {},
       {"TensorRT keeps the signs in a norm of odd order"},
       [](const Node& node, const ValueInfo&) {
         const Node* source = node.input(0).producer();
         return node.intAttribute("p", 2) % 2 != 0 && (source == nullptr || !source->is("Abs"));
       },
       {"An Abs goes before it",
        [](const Edit& edit) { return edit.setInput(0, edit.build.op("Abs", {edit.input()})); }},
       kMisread});
  table.push_back({"lrn-window",
                   {"LRN"},
                   {},
                   {"TensorRT needs 4 axes for it, and an odd size up to 15"},
                   [](const Node& node, const ValueInfo& info) {
                     const int64_t size = node.intAttribute("size", 1);
                     return size % 2 == 0 || size > 15 || rankOutside(4, 4)(node, info);
                   }});
}

}  // namespace graft::compiler::conditions
