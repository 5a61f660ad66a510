#include "ocr/recogniser.h"

#include <cmath>
#include <numeric>

#include "image/rectangles.h"
#include "ocr/dictionary.h"
#include "ocr/line_batches.h"
#include "ocr/top_classes.h"

namespace graft::ocr {
namespace {

bool isDistribution(std::span<const float> scores) {
  return std::ranges::min(scores) >= 0 &&
         std::abs(std::reduce(scores.begin(), scores.end(), 0.0) - 1) < 0.05;
}

}  // namespace

int64_t widthAt(const RotatedBox& box, int64_t height) {
  constexpr float kMaxAspect = 1 << 14;
  const float aspect = box.height > 0 ? std::min(box.width / box.height, kMaxAspect) : 0;
  return std::max<int64_t>(std::llround(aspect * static_cast<float>(height)), 1);
}

image::Image cutLine(ImageView picture, const RotatedBox& box, int64_t height, int64_t offset,
                     int64_t width) {
  const float step = box.width / static_cast<float>(widthAt(box, height));
  RotatedBox part = box;
  part.width = step * static_cast<float>(width);
  const float shift = step * static_cast<float>(offset) + (part.width - box.width) / 2;
  part.x += shift * std::cos(box.angle);
  part.y += shift * std::sin(box.angle);
  return image::cutOut(picture, part, static_cast<int>(width), static_cast<int>(height));
}

Recogniser::Recogniser(load::LoadedModel& loaded,
                       const std::optional<std::filesystem::path>& dictionary,
                       const Compile& compile)
    : network_(loaded, passes::textPreprocess(passes::TextRole::kRecogniser)),
      height_(network_.limits().height.nearest(
          loaded.settings.head.imageSize.value_or(passes::kTextLineSize).height)) {
  constexpr int64_t kSmall = 64;
  const auto refusal = [](const std::string& found) {
    return badInput("it is no text recogniser")
        .found(found)
        .expected("the scores of the characters at each step of a line: [lines, steps, classes]")
        .hint("--det takes the model that finds the lines, and --rec the one that reads them");
  };
  if (loaded.textRole() == passes::TextRole::kDetector) {
    throw refusal("a text detector");
  }
  const auto [batch, height, width] = network_.sizeOf(network_.input({1, height_, kSmall}));
  const Tensor scores = network_.probe(loaded, {height, width});
  const Shape& shape = scores.shape();
  if (shape.size() != 3 || shape[0] != batch || shape[1] < 2 || shape[1] > width || shape[2] < 2) {
    throw refusal(fmt::format("the output {} for a line of {}x{}", describe(shape), height, width));
  }
  classes_ = shape[2];
  if (dictionary) characters_ = charactersOf(loaded.model, *dictionary, classes_);
  const bool onGpu = network_.limits().wantsFewShapes;
  network_.compile(loaded, compile,
                   {{{onGpu ? kMaxLines : 2, height_, onGpu ? 2 * kWidthBucket : kSmall},
                     {1, height_, kWidthBucket},
                     {kMaxLines, height_, kMaxLineWidth}}});
  onnx::ModelProto model = loaded.model.release();
  returnTopClasses(model, isDistribution(scores.values<float>().first(classes_)));
  network_.open(std::move(model), loaded.session);
}

std::vector<CtcSteps> Recogniser::classify(const Tensor& batch, Cores cores) const {
  const std::vector<Tensor> outputs = network_.run(batch, cores);
  const Tensor scores = outputs[0].cast(ElementType::kFloat);
  std::vector<CtcSteps> lines(batch.shape()[0]);
  const size_t length = scores.size() / lines.size();
  for (size_t i = 0; i < length * lines.size(); ++i) {
    const int64_t label = outputs[1].values<int64_t>()[i];
    if (label >= classes_) throw badInput("the recogniser's classes change with a line's width");
    lines[i / length].push_back({label, scores.values<float>()[i]});
  }
  return lines;
}

std::vector<Reading> Recogniser::read(ImageView picture, std::span<const RotatedBox> boxes,
                                      Cores cores) const {
  std::vector<int64_t> widths;
  widths.reserve(boxes.size());
  for (const RotatedBox& box : boxes) widths.push_back(widthAt(box, height_));
  // For each line, its pieces by their first step.
  std::vector<std::map<int64_t, CtcSteps>> pieces(boxes.size());
  for (const LineBatch& batch : batchLines(widths, network_.limits())) {
    const Tensor input = network_.input({batch.count, height_, batch.width});
    for (int64_t i = 0; const auto& [line, offset, width] : batch.pieces) {
      network_.place(cutLine(picture, boxes[line], height_, offset, width).view(), {height_, width},
                     input, i++);
    }
    std::vector<CtcSteps> results = classify(input, cores);
    for (size_t i = 0; const LinePiece& piece : batch.pieces) {
      const int64_t first = piece.offset * std::ssize(results[i]) / batch.width;
      pieces[piece.line][first] = std::move(results[i++]);
    }
  }
  std::vector<Reading> readings;
  readings.reserve(pieces.size());
  for (const auto& parts : pieces) {
    CtcSteps line;
    for (const auto& [first, steps] : parts) splice(line, steps, first);
    readings.push_back(decodeCtc(line, characters_));
  }
  return readings;
}

}  // namespace graft::ocr
