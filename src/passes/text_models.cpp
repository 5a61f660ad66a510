#include "passes/text_models.h"

#include "image/presets.h"
#include "passes/engines.h"

namespace graft::passes {
namespace {

// The nearest node of this type above a value, if only such element-wise nodes lie between.
const graph::Node* layerAbove(const graph::Value& value,
                              std::initializer_list<std::string_view> types, int depth = 12) {
  const graph::Node* node = value.producer();
  if (node == nullptr || node->isAnyOf(types)) return node;
  if (depth == 0 || !node->isAnyOf({"Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "Add",
                                    "Mul", "Relu", "BatchNormalization"})) {
    return nullptr;
  }
  for (size_t i = 0; i < (node->isAnyOf({"Add", "Mul"}) ? 2U : 1U); ++i) {
    if (const graph::Node* found = layerAbove(node->input(i), types, depth - 1)) return found;
  }
  return nullptr;
}

bool endsIn(const graph::Value& output,
            std::initializer_list<std::initializer_list<std::string_view>> lastFirst) {
  const graph::Value* value = &output;
  for (const auto& types : lastFirst) {
    const graph::Node* node = layerAbove(*value, types);
    if (node == nullptr) return false;
    value = &node->input(0);
  }
  return true;
}

// A line is low, or else the result's steps follow its width.
bool readsLines(const Shape& input, const Shape& output) {
  constexpr int64_t kMaxHeight = 64;
  return output.size() == 3 &&
         (input[2] == kDynamic ? output[1] == kDynamic && input[3] == kDynamic
                               : input[2] <= kMaxHeight && input[2] != input[3]);
}

}  // namespace

std::string_view roleName(TextRole role) {
  return std::array{"", "detector", "recogniser"}.at(static_cast<size_t>(role));
}

TextRole textRoleOf(const graph::Model& model) {
  const auto feeds = model.graph().feeds();
  if (feeds.size() != 1 || model.graph().outputs().size() != 1) return TextRole::kNone;
  const Shape input = feeds[0]->shape().value_or(Shape{});
  if (input.size() != 4 || (input[1] != 3 && input[1] != 1)) return TextRole::kNone;
  if (!findEngines(model).empty()) {
    graph::Model plain(model.toProto());
    expandEngines(plain);
    return textRoleOf(plain);
  }
  const graph::Declaration& output = model.graph().outputs()[0];
  const Shape shape = output.shape().value_or(Shape{});
  if (readsLines(input, shape) && endsIn(*output.value, {{"Softmax"}, {"MatMul"}})) {
    return TextRole::kRecogniser;
  }
  const bool isMap = shape.size() == 4 && (shape[1] == 1 || shape[1] == kDynamic);
  return isMap && endsIn(*output.value, {{"Sigmoid"}, {"ConvTranspose"}, {"ConvTranspose"}})
             ? TextRole::kDetector
             : TextRole::kNone;
}

// PaddleOCR applies ImageNet's numbers to BGR in their RGB order.
image::Preprocess textPreprocess(TextRole role) {
  if (role == TextRole::kDetector) {
    return {.fit = image::Fit::kShortestEdge,
            .bgr = true,
            .pad = image::kImageNetMean,
            .mean = image::kImageNetMean,
            .deviation = image::kImageNetDeviation};
  }
  return {.fit = image::Fit::kTopLeft,
          .sizeRounding = image::Rounding::kDown,
          .bgr = true,
          .pad = image::kMidGrey,
          .mean = image::kMidGrey,
          .deviation = image::kMidGrey};
}

}  // namespace graft::passes
