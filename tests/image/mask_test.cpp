#include "image/mask.h"

#include <numeric>

#include "helpers/models.h"
#include "helpers/properties.h"

namespace graft::test {
namespace {

// With a prototype cell for each pixel, the mask is the sign of the cells inside the box.
RC_GTEST_PROP(Mask, IsTheRunLengthCodeOfThePositivePixelsInItsBox, ()) {
  const int width = pick(1, 9);
  const int height = pick(1, 9);
  const Tensor prototypes(ElementType::kFloat, {1, 1, height, width});
  for (float& value : prototypes.values<float>()) value = pick(0, 3) == 0 ? -1 : 1;
  std::array<float, 4> box{};
  for (float& edge : box) edge = static_cast<float>(pick(-2, 11));
  const std::array weights = {1.0F};
  const Mask mask = image::makeMask(prototypes, weights, box,
                                    {{0, 0, width, height, 1, 1}, width, height, width, height});

  RC_ASSERT(std::reduce(mask.runs.begin(), mask.runs.end()) ==
            static_cast<uint32_t>(width * height));
  int place = 0;
  for (size_t run = 0; run < mask.runs.size(); ++run) {
    RC_ASSERT(run == 0U || mask.runs[run] > 0U);
    for (uint32_t i = 0; i < mask.runs[run]; ++i, ++place) {
      const int column = place / height;
      const int row = place % height;
      const auto x = static_cast<float>(column);
      const auto y = static_cast<float>(row);
      const bool inside = x >= box[0] && x < box[2] && y >= box[1] && y < box[3] &&
                          prototypes.values<float>()[row * width + column] > 0;
      RC_ASSERT(inside == (run % 2 == 1));
    }
  }
}

}  // namespace
}  // namespace graft::test
