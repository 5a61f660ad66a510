#include "detect/rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/error.h"

namespace graft::detect {
namespace {

using Images = std::vector<Rows>;
using Outputs = std::span<const Tensor>;

int64_t integerFrom(float value) {
  return value >= 0 && value < 0x1p31F ? static_cast<int64_t>(value) : -1;
}

std::array<float, 4> boxAt(const float* values) {
  return {values[0], values[1], values[2], values[3]};
}

void require(bool fits, Outputs outputs, const Head& head) {
  if (fits) return;
  std::vector<std::string> found;
  found.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    found.push_back(fmt::format("'{}' {}", head.sources[i], describe(outputs[i].shape())));
  }
  throw badInput("the model's outputs do not have the layout of a {} head for this batch",
                 head.kind->name)
      .found(fmt::format("{}", fmt::join(found, ", ")))
      .expected(std::string(head.kind->outputs))
      .hint("if its batch is dynamic in name only, mend it with `graft convert --dynamic-batch`");
}

void fromPadded(Images& images, Outputs outputs, const Head& head) {
  const Shape& shape = outputs[0].shape();
  const int64_t columns = 6 + head.extras.count;
  require(shape.size() == 3 && shape[0] == std::ssize(images) && shape[2] == columns, outputs,
          head);
  for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    const float* row = &outputs[0].values<float>()[i * columns];
    if (row[4] > 0) {
      images[i / shape[1]].push_back(
          {boxAt(row), row[4], integerFrom(row[5]), {row + 6, row + columns}});
    }
  }
}

void fromPlugin(Images& images, Outputs outputs, const Head& head) {
  const Shape& shape = outputs[2].shape();
  const int64_t width = head.isRotated() && outputs.size() == 4 ? 5 : 4;
  const int64_t extras = outputs.size() == 5 ? head.extras.count : 0;
  require(shape.size() == 2 && shape[0] == std::ssize(images) && outputs[0].size() == shape[0] &&
              outputs[1].shape() == Shape{shape[0], shape[1], width} &&
              outputs[3].shape() == shape &&
              (extras == 0 || outputs[4].shape() == Shape{shape[0], shape[1], extras}),
          outputs, head);
  for (int64_t image = 0; image < shape[0]; ++image) {
    const int64_t count = std::min(integerFrom(outputs[0].values<float>()[image]), shape[1]);
    for (int64_t i = image * shape[1]; i < image * shape[1] + count; ++i) {
      const float* box = &outputs[1].values<float>()[i * width];
      Row row{boxAt(box), outputs[2].values<float>()[i],
              integerFrom(outputs[3].values<float>()[i])};
      if (width == 5) {
        row.box = {(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]};
        row.extras = {box[4]};
      } else if (extras > 0) {
        const auto own = outputs[4].values<float>().subspan(i * extras, extras);
        row.extras.assign(own.begin(), own.end());
      }
      images[image].push_back(std::move(row));
    }
  }
}

// The image of each row of a list, from the rows of each image. One image needs no counts.
std::vector<int64_t> ownersOf(int64_t rows, const Tensor* counts, int64_t batch) {
  std::vector<int64_t> owners(batch == 1 ? rows : 0);
  for (int64_t image = 0; batch > 1 && counts != nullptr && image < std::min(batch, counts->size());
       ++image) {
    owners.insert(owners.end(),
                  std::clamp<int64_t>(integerFrom(counts->values<float>()[image]), 0, rows), image);
  }
  return owners;
}

void fromList(Images& images, Outputs outputs, const Head& head) {
  const Shape& shape = outputs[0].shape();
  const bool paddle = head.kind->rows == RowFormat::kPaddle;
  require(shape.size() == 2 && shape[1] == (paddle ? 6 : 7), outputs, head);
  const auto owners =
      ownersOf(shape[0], outputs.size() > 1 ? &outputs[1] : nullptr, std::ssize(images));
  const bool counted = std::ssize(owners) == shape[0] && (paddle || outputs.size() > 1);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const float* row = &outputs[0].values<float>()[i * shape[1]];
    const int64_t image = counted ? owners[i] : integerFrom(row[0]);
    require((counted || !paddle) && image >= 0 && image < std::ssize(images), outputs, head);
    const Row read = paddle ? Row{boxAt(row + 2), row[1], integerFrom(row[0])}
                            : Row{boxAt(row + 1), row[head.classesFirst ? 6 : 5],
                                  integerFrom(row[head.classesFirst ? 5 : 6])};
    if (read.label >= 0) images[image].push_back(read);
  }
}

void fromApart(Images& images, Outputs outputs, const Head& head) {
  const Shape& shape = outputs[0].shape();
  const int64_t width = shape.empty() ? 0 : shape.back();
  const size_t labels = width == 5 ? 1 : 2;
  require((width == 4 || width == 5) && outputs.size() > labels, outputs, head);
  const int64_t rows = outputs[0].size() / width;
  const Tensor* counts = outputs.size() > labels + 1 ? &outputs.back() : nullptr;
  std::vector<int64_t> owners = ownersOf(rows, counts, std::ssize(images));
  if (counts == nullptr && shape.size() == 3 && shape[0] == std::ssize(images)) {
    owners.resize(rows);
    for (int64_t i = 0; i < rows; ++i) owners[i] = i / shape[1];
  }
  require(std::ssize(owners) == rows && outputs[1].size() == rows && outputs[labels].size() == rows,
          outputs, head);
  for (int64_t i = 0; i < rows; ++i) {
    const float* box = &outputs[0].values<float>()[i * width];
    const Row row{boxAt(box), width == 5 ? box[4] : outputs[1].values<float>()[i],
                  integerFrom(outputs[labels].values<float>()[i])};
    if (row.label >= 0 && row.score > 0) images[owners[i]].push_back(row);
  }
}

void fromClasses(Images& images, Outputs outputs, const Head& head) {
  require(outputs[0].size() == std::ssize(images) * head.classes, outputs, head);
  for (size_t image = 0; image < images.size(); ++image) {
    const auto values = outputs[0].values<float>().subspan(image * head.classes, head.classes);
    const auto [low, high] = std::ranges::minmax(values);
    const bool probabilities =
        !head.logits ||
        (low >= 0 && std::abs(std::reduce(values.begin(), values.end()) - 1) < 1e-2F);
    float total = 0;
    for (const float value : values) total += std::exp(value - high);
    for (int64_t label = 0; label < head.classes; ++label) {
      const float value = values[label];
      images[image].push_back({{}, probabilities ? value : std::exp(value - high) / total, label});
    }
  }
}

float uprightOverlap(const std::array<float, 4>& a, const std::array<float, 4>& b) {
  const auto overlap = [&](int axis) {
    const auto [a1, a2] = std::minmax(a[axis], a[axis + 2]);
    const auto [b1, b2] = std::minmax(b[axis], b[axis + 2]);
    return std::max(0.0F, std::min(a2, b2) - std::max(a1, b1));
  };
  const auto area = [](const auto& c) { return std::abs((c[2] - c[0]) * (c[3] - c[1])); };
  const float shared = overlap(0) * overlap(1);
  const float total = area(a) + area(b) - shared;
  return total > 0 ? shared / total : 0;
}

// One minus the Hellinger distance of the two boxes as Gaussians, worked out along the first box.
float rotatedOverlap(const Row& a, const Row& b) {
  const auto variance = [](float side) { return static_cast<double>(side) * side / 12; };
  const double turn = static_cast<double>(b.extras.at(0)) - a.extras.at(0);
  const double mean = (variance(b.box[2]) + variance(b.box[3])) / 2;
  const double spread = variance(b.box[2]) - mean;
  const double uu = (variance(a.box[2]) + mean + spread * std::cos(2 * turn)) / 2;
  const double vv = (variance(a.box[3]) + mean - spread * std::cos(2 * turn)) / 2;
  const double uv = spread * std::sin(2 * turn) / 2;
  const double dx = b.box[0] - a.box[0];
  const double dy = b.box[1] - a.box[1];
  const double u = dx * std::cos(a.extras[0]) + dy * std::sin(a.extras[0]);
  const double v = dy * std::cos(a.extras[0]) - dx * std::sin(a.extras[0]);
  const double determinant = uu * vv - uv * uv;
  const double areas =
      std::abs(static_cast<double>(a.box[2]) * a.box[3] * b.box[2] * b.box[3]) / 144;
  // Ultralytics guards its divisions, which shows in boxes smaller than a pixel.
  constexpr double kGuard = 1e-7;
  const double ratio = 4 * determinant / (4 * areas + kGuard) + kGuard;
  const double affinity =
      std::exp(-(vv * u * u - 2 * uv * u * v + uu * v * v) / (8 * determinant + 2 * kGuard)) /
      std::sqrt(ratio);
  return static_cast<float>(1 - std::sqrt(std::max(0.0, 1 - affinity)));
}

}  // namespace

Images readRows(const runtime::Tensors& outputs, const Head& head, int64_t batch) {
  std::vector<Tensor> floats;
  floats.reserve(head.sources.size());
  for (const std::string& name : head.sources) {
    floats.push_back(outputs.at(name).cast(ElementType::kFloat));
  }
  Images images(batch);
  switch (head.kind->rows) {
    case RowFormat::kPlugin:
      fromPlugin(images, floats, head);
      break;
    case RowFormat::kPaddle:
    case RowFormat::kIndexed:
      fromList(images, floats, head);
      break;
    case RowFormat::kApart:
      fromApart(images, floats, head);
      break;
    case RowFormat::kMap:
      break;
    case RowFormat::kClasses:
      fromClasses(images, floats, head);
      break;
    default:
      fromPadded(images, floats, head);
  }
  return images;
}

float overlapOf(const Row& a, const Row& b, bool rotated) {
  return rotated ? rotatedOverlap(a, b) : uprightOverlap(a.box, b.box);
}

}  // namespace graft::detect
