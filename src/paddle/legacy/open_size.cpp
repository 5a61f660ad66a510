#include "paddle/legacy/open_size.h"

#include "graph/shapes.h"
#include "image/letterbox.h"
#include "paddle/translate.h"

namespace graft::paddle::legacy {
namespace {

// Empty unless inference knows them all.
std::vector<Shape> outputShapesAt(const graph::Model& model, const Shape& input) {
  const graph::ShapeTable shapes =
      graph::inferShapes(model, {{model.graph().feeds()[0]->value->name(), input}});
  std::vector<Shape> found;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const Shape* shape = shapes.find(*output.value);
    if (shape == nullptr) return {};
    found.push_back(*shape);
  }
  return found;
}

}  // namespace

std::optional<passes::ImageSize> openPictureSize(graph::Model& model, Program program,
                                                 const Weights& weights, bool keepDeformConv) {
  std::vector<Op>& ops = program.main.ops;
  if (std::ranges::count_if(ops, isInput) != 1) return std::nullopt;
  Slot& input = std::ranges::find_if(ops, isInput)->results[0];
  Shape shape = input.type->shape;
  if (!image::colourAxis(shape) || std::exchange(shape[0], 1) != kDynamic || !isStatic(shape)) {
    return std::nullopt;
  }
  const size_t height = image::heightAxis(shape);
  const passes::ImageSize declared{shape[height], shape[height + 1]};
  const std::vector<Shape> expected = outputShapesAt(model, shape);
  if (expected.empty() || std::max(declared.height, declared.width) > image::kLargestSide) {
    return std::nullopt;
  }
  Type open = *input.type;
  open.shape[height] = open.shape[height + 1] = kDynamic;
  input.type = std::make_shared<Type>(std::move(open));
  shape[height] = 2 * declared.height;
  shape[height + 1] = 3 * declared.width;
  try {
    Warnings warnings;
    graph::Model candidate = translate(program, weights, "", keepDeformConv, warnings);
    if (!warnings.empty() || outputShapesAt(candidate, shape) != expected) return std::nullopt;
    model = std::move(candidate);
    return declared;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace graft::paddle::legacy
