#include "detect/grid.h"

#include <algorithm>
#include <cmath>

#include "image/letterbox.h"

namespace graft::detect {
namespace {

using graph::Value;
using passes::ImageSize;

constexpr std::array<int64_t, 7> kStrides = {2, 4, 8, 16, 32, 64, 128};

int64_t cells(int64_t pixels, int64_t stride) { return (pixels + stride - 1) / stride; }

int64_t cells(ImageSize size, std::span<const int64_t> strides) {
  int64_t count = 0;
  for (const int64_t stride : strides) {
    count += cells(size.height, stride) * cells(size.width, stride);
  }
  return count;
}

Value* addLevel(graph::Builder& build, Value* picture, int64_t heightAxis, int64_t stride) {
  const auto count = [&](int64_t axis) {
    return build.op("Div", {build.op("Add", {build.dim(picture, axis), build.ints({stride - 1})}),
                            build.ints({stride})});
  };
  Value* rows = count(heightAxis);
  Value* columns = count(heightAxis + 1);
  Value* index = build.iota(build.op("Mul", {rows, columns}));
  Value* y = build.op("Div", {index, columns});
  Value* x = build.op("Sub", {index, build.op("Mul", {y, columns})});
  Value* strides = build.op("Expand", {build.ints({stride}), build.op("Shape", {index})});
  return build.concat({build.unsqueeze(x, 1), build.unsqueeze(y, 1), build.unsqueeze(strides, 1)},
                      1);
}

}  // namespace

std::vector<int64_t> stridesOfLevels(ImageSize size, std::span<const int64_t> levels) {
  std::vector<int64_t> strides;
  for (const int64_t level : levels) {
    const auto* found = std::ranges::find_if(
        kStrides, [&](int64_t s) { return cells(size, std::array{s}) == level; });
    if (found == kStrides.end()) return {};
    strides.push_back(*found);
  }
  return strides;
}

std::vector<int64_t> stridesOfTotal(ImageSize size, int64_t boxes) {
  for (size_t first = 0; first < kStrides.size(); ++first) {
    for (size_t count = 1; first + count <= kStrides.size(); ++count) {
      const auto run = std::span(kStrides).subspan(first, count);
      if (cells(size, run) == boxes) return {run.begin(), run.end()};
    }
  }
  return {};
}

void findGrid(Head& head, std::optional<ImageSize> size, std::span<const int64_t> levels,
              Warnings& warnings) {
  // With strides 8, 16 and 32 there are 16 + 4 + 1 candidates per 32x32 pixels.
  const int64_t side = 32 * std::llround(std::sqrt(static_cast<double>(head.boxes) / 21));
  head.gridSize = size.value_or(ImageSize{side, side});
  head.strides = stridesOfLevels(head.gridSize, levels);
  if (cells(head.gridSize, head.strides) != head.boxes) {
    head.strides = stridesOfTotal(head.gridSize, head.boxes);
  }
  if (head.strides.empty()) {
    const std::string input =
        size ? fmt::format("a {}x{} input", size->height, size->width) : "a square input";
    throw badInput("the {} boxes of '{}' are no YOLOX grid for {}", head.boxes, head.tensor, input)
        .hint(
            "if the boxes are in pixels already, use --head yolox-decoded; if the model has no "
            "picture as its input, give its size with --imgsz");
  }
  if (!size) {
    warnings.push_back(
        fmt::format("the model has no picture as its input, so the grid is that of a square "
                    "{0}x{0} one; --imgsz gives another size",
                    side));
  }
}

Tensor makeGrid(std::span<const int64_t> strides, ImageSize size) {
  Tensor grid(ElementType::kFloat, {cells(size, strides), 3});
  auto out = grid.values<float>().begin();
  for (const int64_t stride : strides) {
    for (int64_t y = 0; y < cells(size.height, stride); ++y) {
      for (int64_t x = 0; x < cells(size.width, stride); ++x) {
        for (const int64_t value : {x, y, stride}) *out++ = static_cast<float>(value);
      }
    }
  }
  return grid;
}

Value* addGrid(graph::Builder& build, const Head& head, std::span<const int64_t> strides,
               const passes::Inputs& inputs) {
  if (head.boxes != kDynamic) return build.constant(makeGrid(strides, head.gridSize));
  const passes::Input& input = *inputs.image();
  Value* picture = build.rewriter().model().graph().find(input.name);
  std::vector<Value*> levels;
  levels.reserve(strides.size());
  for (const int64_t stride : strides) {
    levels.push_back(addLevel(build, picture, image::heightAxis(input.shape), stride));
  }
  return build.cast(build.concat(levels, 0), ElementType::kFloat);
}

}  // namespace graft::detect
