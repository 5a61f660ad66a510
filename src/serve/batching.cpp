#include "serve/batching.h"

#include "passes/batch/dynamic_batch.h"
#include "support/error.h"

namespace graft::serve {
namespace {

constexpr int64_t kImages = 3;

// On one input, a list may happen to have a row for each image. Not every model runs on zeros.
std::optional<graph::ShapeTable> measureOnZeros(const graph::Model& model,
                                                const passes::MeasuredShapes& measurement) {
  const auto zeros = [&] {
    runtime::Tensors feeds = measurement.inputs.example(kImages);
    for (auto& [name, tensor] : feeds) std::ranges::fill(tensor.bytes(), std::byte{0});
    return feeds;
  };
  try {
    return passes::measureShapes(model, measurement.inputs.shapes(kImages), zeros,
                                 measurement.options);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::string> whyNotBatchable(const graph::Model& model,
                                           const passes::MeasuredShapes& measurement) {
  for (const passes::Input& input : measurement.inputs.all()) {
    if (input.batchAxis != 0 || input.namesImages) {
      return fmt::format("the input '{}' does not have an entry for each image on its first axis",
                         input.name);
    }
  }
  const graph::ShapeTable onOnes =
      passes::measureShapes(model, measurement.inputs, kImages, measurement.options);
  const graph::ShapeTable onZeros = measureOnZeros(model, measurement).value_or(onOnes);
  for (const graph::Declaration& output : model.graph().outputs()) {
    const std::string& name = output.value->name();
    const auto leadsWith = [&](const graph::ShapeTable& shapes, int64_t size) {
      const Shape* shape = shapes.find(*output.value);
      return shape != nullptr && !shape->empty() && shape->front() == size;
    };
    const auto& dims = output.proto.type().tensor_type().shape().dim();
    const bool list = !dims.empty() && dims[0].dim_param() == name + passes::kRowsSuffix;
    if (list || !leadsWith(measurement.shapes, 1) || !leadsWith(onOnes, kImages) ||
        !leadsWith(onZeros, kImages)) {
      return fmt::format("the output '{}' does not have an entry for each image on its first axis",
                         name);
    }
  }
  return std::nullopt;
}

}  // namespace graft::serve
