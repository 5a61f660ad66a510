#include "serve/batching.h"

#include "passes/batch/dynamic_batch.h"
#include "support/error.h"

namespace graft::serve {

std::optional<std::string> whyNotBatchable(graph::Model& model, const passes::Survey& survey) {
  for (const passes::Input& input : survey.inputs.all()) {
    if (!input.batched || input.namesImages) {
      return fmt::format("the input '{}' does not have an entry for each image on its first axis",
                         input.name);
    }
  }
  constexpr int64_t kImages = 3;
  const graph::ShapeTable several =
      passes::measureShapes(model, survey.inputs, kImages, survey.options);
  const passes::BatchAxes axes = passes::diagnoseBatch(model, survey).axes;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const std::string& name = output.value->name();
    const auto leadsWith = [&](const graph::ShapeTable& shapes, int64_t size) {
      const Shape* shape = shapes.find(*output.value);
      return shape != nullptr && !shape->empty() && shape->front() == size;
    };
    // A list may happen to have one row for each of the images that were measured.
    const auto& dims = output.proto.type().tensor_type().shape().dim();
    const bool list = (axes.contains(name) && axes.at(name).list != 0) ||
                      (!dims.empty() && dims[0].dim_param() == name + passes::kRowsSuffix);
    if (list || !leadsWith(survey.shapes, 1) || !leadsWith(several, kImages)) {
      return fmt::format("the output '{}' does not have an entry for each image on its first axis",
                         name);
    }
  }
  return std::nullopt;
}

}  // namespace graft::serve
