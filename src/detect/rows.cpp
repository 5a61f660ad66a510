#include "detect/rows.h"

#include <algorithm>

#include "support/error.h"

namespace graft::detect {
namespace {

using Images = std::vector<std::vector<Row>>;

int64_t labelFrom(float value) {
  return value >= 0 && value < 0x1p31F ? static_cast<int64_t>(value) : -1;
}

Images fromPaddedRows(const Tensor& tensor, const std::string& name) {
  const Shape& shape = tensor.shape();
  if (shape.size() != 3 || shape[2] != 6) {
    throw badInput("the output '{}' has the shape {}; expected [batch,rows,6]", name,
                   describe(shape));
  }
  Images images(shape[0]);
  const auto values = tensor.values<float>();
  for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    const float* row = &values[i * 6];
    if (row[4] > 0) {
      images[i / shape[1]].push_back({{row[0], row[1], row[2], row[3]}, row[4], labelFrom(row[5])});
    }
  }
  return images;
}

Images fromPlugin(std::span<const Tensor> outputs, std::span<const std::string> names) {
  const Shape& shape = outputs[2].shape();
  if (shape.size() != 2 || outputs[0].size() != shape[0] ||
      outputs[1].shape() != Shape{shape[0], shape[1], 4} || outputs[3].shape() != shape) {
    throw badInput("the outputs {} are not a count, boxes, scores and classes",
                   fmt::join(names, ", "));
  }
  Images images(shape[0]);
  for (int64_t image = 0; image < shape[0]; ++image) {
    const int64_t count = std::min(labelFrom(outputs[0].values<float>()[image]), shape[1]);
    for (int64_t i = image * shape[1]; i < image * shape[1] + count; ++i) {
      const float* box = &outputs[1].values<float>()[i * 4];
      images[image].push_back({{box[0], box[1], box[2], box[3]},
                               outputs[2].values<float>()[i],
                               labelFrom(outputs[3].values<float>()[i])});
    }
  }
  return images;
}

}  // namespace

Images readRows(const runtime::Tensors& outputs, std::span<const std::string> names) {
  std::vector<Tensor> floats;
  for (const std::string& name : names) {
    floats.push_back(outputs.at(name).cast(ElementType::kFloat));
  }
  return names.size() == 1 ? fromPaddedRows(floats[0], names[0]) : fromPlugin(floats, names);
}

}  // namespace graft::detect
