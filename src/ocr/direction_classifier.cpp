#include "ocr/direction_classifier.h"

#include <cmath>

#include "image/rectangles.h"
#include "ocr/recogniser.h"

namespace graft::ocr {

DirectionClassifier::DirectionClassifier(load::LoadedModel& loaded, const Compile& compile)
    : network_(loaded, passes::textPreprocess(passes::TextRole::kRecogniser)) {
  const image::Size usual = loaded.settings.head.imageSize.value_or(image::Size{48, 192});
  const int64_t lines = network_.limits().wantsFewShapes ? 32 : 1;
  size_ = network_.sizeOf(network_.input({lines, usual.height, usual.width}));
  const auto refusal = [](const std::string& found) {
    return badInput("it is no classifier of a line's direction")
        .found(found)
        .expected("two scores for each line: upright, and upside down")
        .hint("--cls is optional, and a page needs no model for its orientation");
  };
  if (loaded.textRole() != passes::TextRole::kNone) {
    throw refusal(fmt::format("a text {}", passes::roleName(loaded.textRole())));
  }
  const Tensor scores = network_.probe(loaded, usual);
  if (scores.shape().size() != 2 || scores.shape()[1] != 2) {
    throw refusal(fmt::format("the output {}", describe(scores.shape())));
  }
  network_.compile(loaded, compile, {size_, size_, size_});
  network_.open(loaded.model.release(), loaded.session);
}

std::vector<float> DirectionClassifier::upsideDown(ImageView picture,
                                                   std::span<const RotatedBox> boxes,
                                                   Cores cores) const {
  const Tensor batch = network_.input(size_);
  const auto [room, height, width] = network_.sizeOf(batch);
  const bool stretches = network_.preprocess().fit == image::Fit::kStretch;
  std::vector<float> chances;
  while (chances.size() < boxes.size()) {
    const auto some = boxes.subspan(chances.size());
    const int64_t count = std::min(room, std::ssize(some));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t columns = stretches ? width : std::min(width, widthAt(some[i], height));
      network_.place(
          image::cutOut(picture, some[i], static_cast<int>(columns), static_cast<int>(height))
              .view(),
          {height, columns}, batch, i);
    }
    const Tensor scores = network_.run(batch, cores)[0].cast(ElementType::kFloat);
    for (int64_t i = 0; i < count; ++i) {
      const auto pair = scores.rows(i, 1).values<float>();
      const bool isLogit =
          std::min(pair[0], pair[1]) < 0 || std::abs(pair[0] + pair[1] - 1) > 0.01F;
      chances.push_back(isLogit ? 1 / (1 + std::exp(pair[0] - pair[1])) : pair[1]);
    }
  }
  return chances;
}

}  // namespace graft::ocr
