#include "passes/substitute/examples.h"

#include <numeric>
#include <random>

#include "passes/substitute/deform_node.h"

namespace graft::passes {
namespace {

using Tensors = std::vector<Tensor>;

constexpr int64_t kBatch = 2;
constexpr int64_t kChannels = 5;
constexpr int64_t kBoxes = 24;

class Examples {
 public:
  explicit Examples(const NodeContext& context) : context_(context) {}

  Tensors make() {
    const std::string& op = context_.node.op();
    if (op == "NonMaxSuppression") return nms();
    if (op.ends_with("RoiAlign") || op == "ROIAlign_TRT") return roiAlign();
    if (op.find("DeformConv") != std::string::npos) return deformConv();
    if (op.find("DeformableAtt") != std::string::npos) return attention();
    if (op == "GridSample" || op == "grid_sampler") {
      if (std::max(context_.rank(0), context_.rank(1)) < 5) {
        return {map(), noise({kBatch, 6, 7, 2}, -1.4F, 1.4F)};
      }
      return {noise({kBatch, kChannels, 4, 5, 6}), noise({kBatch, 3, 4, 5, 3}, -1.4F, 1.4F)};
    }
    if (op == "TRTInstanceNormalization") return {map(), noise({kChannels}), noise({kChannels})};
    if (op == "GridPriorsTRT") return {noise({3, 4}), whole({4}, 1), whole({5}, 1)};
    if (op == "ScaledDotProductAttentionTRT") {
      return {noise({kBatch, 6, 8}), noise({kBatch, 7, 8}), noise({kBatch, 7, 8}), noise({6, 7})};
    }
    if (op == "TRTBicubicInterpolate") {
      Shape shape = {1, 2};
      for (const double factor : context_.numbers("scale_factor")) {
        shape.push_back(factor > 1e-3 ? 5 + static_cast<int64_t>(4 / factor) : 4000);
      }
      return {noise(shape)};
    }
    if (op == "GatherTopk") {
      Shape shape(static_cast<size_t>(context_.rank(1)), 2);
      const Tensor indices = whole(shape, 6);
      shape.back() = 7;
      shape.push_back(3);
      return {noise(shape), indices};
    }
    return {map()};
  }

 private:
  Tensor noise(const Shape& shape, float low = -1, float high = 1) {
    Tensor tensor(ElementType::kFloat, shape);
    for (float& value : tensor.values<float>()) {
      value = low + (high - low) * 0x1p-24F * static_cast<float>(random_() >> 8);
    }
    return tensor;
  }

  Tensor whole(const Shape& shape, float maximum) {
    return noise(shape, 0, maximum).cast(ElementType::kInt64);
  }

  Tensor map() { return noise({kBatch, kChannels, 11, 14}); }

  // Rows of corners within about `size`, each after an image's number if `columns` is 5.
  Tensor boxes(Shape shape, int64_t columns, float size) {
    shape.push_back(columns);
    Tensor tensor = noise(shape, 0, 1);
    for (int64_t row = 0; row < tensor.size(); row += columns) {
      const auto box = tensor.values<float>().subspan(row + columns - 4, 4);
      if (columns == 5) tensor.values<float>()[row] = static_cast<float>(row % kBatch);
      for (size_t axis = 0; axis < 2; ++axis) {
        box[axis] = size * (0.6F * box[axis] - 0.1F);
        box[2 + axis] = box[axis] + size * (0.05F + 0.8F * box[2 + axis]);
      }
    }
    return tensor;
  }

  Tensors nms() {
    if (context_.node.domain() == "mmcv") return {boxes({4 * kBoxes}, 4, 40), noise({4 * kBoxes})};
    return {boxes({kBatch, 4 * kBoxes}, 4, 40), noise({kBatch, 3, 4 * kBoxes}),
            Tensor::of<int64_t>({1}, {kBoxes}), noise({1}, 0.3F, 0.5F), noise({1}, -0.5F, 0)};
  }

  Tensors roiAlign() {
    if (context_.node.op() == "MMCVMultiLevelRoiAlign") {
      const std::vector<double> strides = context_.numbers("featmap_strides");
      Tensors inputs = {boxes({kBoxes}, 5, 14 * static_cast<float>(strides.back()))};
      while (inputs.size() < context_.node.inputs().size()) inputs.push_back(map());
      return inputs;
    }
    const float scale = context_.real("spatial_scale", 1);
    const int64_t columns = context_.node.op() == "MMCVRoiAlign" ? 5 : 4;
    return {map(), boxes({kBoxes}, columns, scale > 0 ? 14 / scale : 14), whole({kBoxes}, 1)};
  }

  Tensors deformConv() {
    const DeformNode conv(context_);
    const int64_t channels = std::lcm(conv.groups, conv.offsetGroups);
    const int64_t outputs = 2 * conv.groups;
    Shape x = {kBatch, channels};
    Shape mask = {kBatch, 6 * conv.offsetGroups};
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t reach = conv.dilations[axis] * (axis == 0 ? 1 : 2);
      x.push_back(reach + 3 * conv.strides[axis] + 1);
      mask.push_back(4 + (conv.pads[axis] + conv.pads[2 + axis]) / conv.strides[axis]);
    }
    Tensors inputs(5);
    inputs[conv.places[0]] = noise(x);
    inputs[conv.places[1]] = noise({outputs, channels / conv.groups, 2, 3});
    inputs[conv.places[2]] = noise({kBatch, 2 * mask[1], mask[2], mask[3]}, -2, 2);
    inputs[conv.places[3]] = noise({outputs});
    inputs[conv.places[4]] = noise(mask);
    return inputs;
  }

  Tensors attention() {
    const bool fused = context_.node.domain() == "ai.graft";
    const int64_t levels = fused ? std::ssize(context_.node.inputs()) - 3 : 3;
    std::vector<int64_t> sides;
    std::vector<int64_t> starts = {0};
    for (int64_t level = 0; level < levels; ++level) {
      sides.insert(sides.end(), {3 + level % 2, 5});
      starts.push_back(starts.back() + 5 * (3 + level % 2));
    }
    Tensors inputs = {noise({kBatch, starts.back(), 3, kChannels}),
                      Tensor::of<int64_t>({levels, 2}, sides)};
    if (fused) {
      inputs.push_back(noise({kBatch * 3, 1, 7, 4 * levels}));
      for (int64_t level = 0; level < levels; ++level) {
        inputs.push_back(noise({kBatch * 3, 7, 4, 2}, -1.2F, 1.2F));
      }
    } else {
      inputs.insert(inputs.end(), {Tensor::of<int64_t>({levels}, starts),
                                   noise({kBatch, 7, 3, levels, 4, 2}, -0.1F, 1.1F),
                                   noise({kBatch, 7, 3, levels, 4})});
    }
    return inputs;
  }

  const NodeContext& context_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): checks must be repeatable
};

}  // namespace

std::vector<Tensor> exampleInputs(const NodeContext& context) { return Examples(context).make(); }

}  // namespace graft::passes
