#include "engine/cpu/layers/weights.h"

namespace graft::engine::cpu {

Affine affineOfNorm(const Node& node, const std::array<const Constant*, 4>& inputs) {
  const auto [scale, bias, mean, variance] = inputs;
  Affine affine{{scale->floats().begin(), scale->floats().end()},
                {bias->floats().begin(), bias->floats().end()}};
  for (const Constant* input : inputs) {
    if (input->count() != scale->count()) fail("its statistics differ in size");
  }
  for (size_t i = 0; i < affine.scale.size(); ++i) {
    affine.scale[i] /= std::sqrt(variance->floats()[i] + node.real("epsilon", 1e-5F));
    affine.shift[i] -= mean->floats()[i] * affine.scale[i];
  }
  return affine;
}

Weights::Weights(Constant numbers, const FilterShape& shape)
    : numbers_(std::move(numbers)), shape_(shape) {
  if (shape.view.dims.count() == 0) fail("its weights are empty");
  affine_ = {std::vector<float>(shape_.outputs(), 1), std::vector<float>(shape_.outputs(), 0)};
}

void Weights::fold(std::span<const float> scale, std::span<const float> shift) {
  for (const auto numbers : {scale, shift}) {
    if (numbers.size() != 1 && std::ssize(numbers) != shape_.outputs()) {
      fail("it has ", numbers.size(), " biases for ", shape_.outputs(), " channels");
    }
  }
  for (size_t i = 0; i < affine_.scale.size(); ++i) {
    affine_.scale[i] *= scale[i % scale.size()];
    affine_.shift[i] = affine_.shift[i] * scale[i % scale.size()] + shift[i % shift.size()];
  }
}

Weights Weights::part(int64_t first, int64_t count, bool withBias) const {
  Weights some = *this;
  some.shape_.view = shape_.view.sliced(4, first, count);
  if (!withBias) std::ranges::fill(some.affine_.shift, 0.0F);
  return some;
}

Weights Weights::outputs(int64_t first, int64_t count) const {
  const auto cut = [&](const std::vector<float>& all) {
    return std::vector(all.begin() + first, all.begin() + first + count);
  };
  FilterShape shape = shape_;
  shape.view = shape_.view.sliced(1, first, count);
  Weights some(numbers_, shape);
  some.affine_ = {cut(affine_.scale), cut(affine_.shift)};
  if (hasIntegers() && numbers_.steps->scale.size() > 1) {
    some.numbers_.steps = std::make_shared<Steps>(cut(numbers_.steps->scale), numbers_.steps->axis);
  }
  return some;
}

bool Weights::hasIntegers() const {
  const Steps* steps = numbers_.steps.get();
  if (steps == nullptr || shape_.transposed ||
      shape_.view.dims.part(2, 5).count() > INT32_MAX / (255 * 255) ||
      !std::ranges::all_of(steps->scale, [](float x) { return std::isfinite(255 * x); })) {
    return false;
  }
  return steps->scale.size() == 1 ||
         (std::ssize(steps->scale) == shape_.outputs() && steps->axis < numbers_.dims.rank() &&
          View::plain(numbers_.dims).strides[steps->axis] == shape_.view.strides[1]);
}

float Weights::stepOf(int64_t output) const {
  return numbers_.steps->scale[output % numbers_.steps->scale.size()];
}

std::vector<int16_t> Weights::integers() const {
  Weights plain = *this;
  const int64_t taps = shape_.taps().count();
  std::vector<float> line(shape_.view.dims[4]);
  std::vector<int16_t> all(shape_.view.dims.count());
  std::ranges::fill(plain.affine_.scale, 1.0F);
  for (int64_t i = 0; i < shape_.outputs() * taps; ++i) {
    const float step = stepOf(i / taps);
    if (step == 0) continue;
    plain.writeLine(i / taps, i % taps, line.data());
    std::ranges::transform(line, &all[i * line.size()], [step](float x) {
      return static_cast<int16_t>(x / step + std::copysign(0.5F, x / step));
    });
  }
  return all;
}

std::vector<float> Weights::integerScales() const {
  std::vector<float> scales = affine_.scale;
  for (int64_t i = 0; i < shape_.outputs(); ++i) scales[i] *= stepOf(i);
  return scales;
}

void Weights::writeLine(int64_t output, int64_t tap, float* to) const {
  const Dims& d = shape_.view.dims;
  const Dims& s = shape_.view.strides;
  const float* from = numbers_.floats().data() + shape_.view.offset + output / d[1] * s[0] +
                      output % d[1] * s[1] + tap / d[3] * s[2] + tap % d[3] * s[3];
  const float factor = affine_.scale[output];
  const int64_t step = s[4];
  for (int64_t i = 0, length = d[4]; i < length; ++i) to[i] = from[i * step] * factor;
}

std::vector<float> Weights::allLines() const {
  const int64_t window = shape_.taps().count();
  std::vector<float> lines(shape_.view.dims.count());
  for (int64_t i = 0; i < shape_.outputs() * window; ++i) {
    writeLine(i / window, i % window, &lines[i * shape_.view.dims[4]]);
  }
  return lines;
}

}  // namespace graft::engine::cpu
