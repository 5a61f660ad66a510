#include "detect/boxes.h"

#include <algorithm>
#include <cmath>

#include "image/letterbox.h"

namespace graft::detect {

using graph::Builder;
using graph::Value;

Value* centresToCorners(Builder& build, Value* boxes, int64_t axis) {
  Value* centre = build.slice(boxes, axis, 0, 2);
  Value* half = build.times(build.slice(boxes, axis, 2, 4), 0.5F);
  return build.concat({build.sub(centre, half), build.add(centre, half)}, axis);
}

Value* cornersToCentres(Builder& build, Value* boxes, int64_t axis) {
  Value* low = build.slice(boxes, axis, 0, 2);
  Value* high = build.slice(boxes, axis, 2, 4);
  return build.concat({build.times(build.add(low, high), 0.5F), build.sub(high, low)}, axis);
}

Value* toPixels(Builder& build, Value* boxes, passes::ImageSize size,
                const passes::Inputs& inputs) {
  Value* sides = nullptr;
  if (const passes::Input* input = inputs.image(); input != nullptr && inputs.hasOpenSize()) {
    const auto height = static_cast<int64_t>(image::heightAxis(input->shape));
    Value* shape = build.op("Shape", {build.rewriter().model().graph().find(input->name)});
    sides = build.cast(build.gather(shape, build.ints({height + 1, height, height + 1, height})),
                       ElementType::kFloat);
  } else {
    sides =
        build.constant(Tensor::of<int64_t>({4}, {size.width, size.height, size.width, size.height})
                           .cast(ElementType::kFloat));
  }
  return build.mul(boxes, sides);
}

BoxLook lookAt(const Tensor& boxes) {
  const auto values = boxes.values<float>();
  int64_t count = 0;
  int64_t small = 0;
  int64_t ordered = 0;
  int64_t negative = 0;
  for (size_t at = 0; at + 4 <= values.size(); at += 4, ++count) {
    const auto box = values.subspan(at, 4);
    small += std::ranges::all_of(box, [](float value) { return std::abs(value) < 2.5F; }) ? 1 : 0;
    ordered += box[2] >= box[0] && box[3] >= box[1] ? 1 : 0;
    negative += box[2] < 0 || box[3] < 0 ? 1 : 0;
  }
  return {.normalised = count > 0 && small * 10 >= count * 9,
          .corners = count > 0 && ordered * 100 >= count * 98,
          .centres = count > 0 && negative == 0 && ordered * 2 < count};
}

}  // namespace graft::detect
