// The pictures on which the models differ most, with the labels and each model's results drawn in.
#include <absl/strings/escaping.h>

#include <algorithm>
#include <cmath>

#include "eval/metrics/rle.h"
#include "eval/page/page.h"
#include "eval/scoring.h"
#include "image/codecs.h"
#include "image/draw.h"
#include "image/filter_resampler.h"
#include "passes/samples.h"
#include "support/text.h"

namespace graft::eval {
namespace {

std::vector<size_t> notablePictures(std::span<const Contender> contenders) {
  constexpr size_t kShown = 8;
  constexpr float kNegligible = 0.01F;
  const auto interest = [&](size_t picture) {
    const auto [low, high] = std::ranges::minmax_element(
        contenders, {}, [&](const Contender& one) { return one.errors[picture]; });
    return high->errors[picture] - (contenders.size() > 1 ? low->errors[picture] : 0);
  };
  std::vector<size_t> pictures = passes::indicesFrom(0, contenders[0].errors.size());
  std::erase_if(pictures, [&](size_t picture) { return interest(picture) < kNegligible; });
  std::ranges::stable_sort(pictures, std::greater(), interest);
  pictures.resize(std::min(kShown, pictures.size()));
  return pictures;
}

std::string pictureElement(const image::Image& picture) {
  constexpr double kLongestSide = 480;
  const double factor = std::min(1.0, kLongestSide / std::max(picture.width(), picture.height()));
  const auto side = [&](int length) { return std::max<int64_t>(1, std::lround(length * factor)); };
  const image::Image small =
      image::resized(picture.view(), {side(picture.height()), side(picture.width())},
                     image::Interpolation::kPillowBilinear);
  return fmt::format(R"(<img alt="" src="data:image/jpeg;base64,{}">)",
                     absl::Base64Escape(image::encodeJpeg(small.view())));
}

class Example {
 public:
  Example(const Dataset& dataset, size_t index)
      : dataset_(dataset), index_(index), pixels_(readPicture(dataset.pictures[index])) {}

  std::string render(std::span<const Contender> contenders) {
    const Objects labels =
        dataset_.labelsInPixels(dataset_.pictures[index_], pixels_.width(), pixels_.height());
    std::string html =
        dataset_.classifies()
            ? fmt::format("<figure>{}<figcaption>Label: {}</figcaption></figure>",
                          pictureElement(pixels_), escapeMarkup(nameOfClass(labels[0], nullptr)))
            : figure("Labels", labels, nullptr);
    for (size_t i = 0; i < contenders.size(); ++i) {
      const Contender& contender = contenders[i];
      Objects found =
          contender.model ? predictionsOf(*contender.model) : contender.results->objects[index_];
      if (dataset_.classifies()) {
        html += answers(legendOf(contenders, i), found, labels[0], contender);
        continue;
      }
      std::erase_if(
          found, [](const Object& one) { return one.score < kVisibleScore || one.classIndex < 0; });
      html += figure(legendOf(contenders, i), found, &contender);
    }
    return html;
  }

 private:
  Objects predictionsOf(const Runnable& model) const {
    return model.predict(std::array{model.predictor->prepare(pixels_.view(), model.preprocess)})[0];
  }

  std::string nameOfClass(const Object& object, const Contender* by) const {
    if (object.classIndex >= 0) return dataset_.classes[object.classIndex].name;
    const size_t own = -1 - object.classIndex;
    const detect::Names& names = by->model.value().predictor->names;
    return own < names.size() ? names[own] : fmt::format("class {}", own);
  }

  std::string answers(const std::string& caption, const Objects& found, const Object& label,
                      const Contender& by) const {
    std::string html = fmt::format("<figure><figcaption>{}</figcaption><ol>", caption);
    for (const Object& answer : found) {
      html += fmt::format(R"(<li class="{}">{} {:.2f})",
                          answer.classIndex == label.classIndex ? "better" : "",
                          escapeMarkup(nameOfClass(answer, &by)), answer.score);
    }
    return html + "</ol></figure>";
  }

  image::LabelledBox shapeOf(const Object& object, const Contender* by, std::deque<Mask>& masks) {
    const auto narrow = [](double value) {
      return static_cast<float>(std::clamp(value, -1e7, 1e7));
    };
    const auto [left, top, width, height] = object.box;
    const std::string name = nameOfClass(object, by);
    image::LabelledBox shape{
        {narrow(left), narrow(top), narrow(left + width), narrow(top + height)},
        object.classIndex,
        font_.covers(name) ? name : fmt::format("class {}", object.classIndex)};
    if (by != nullptr) shape.label += fmt::format(" {:.2f}", object.score);
    if (object.outline == nullptr) return shape;
    const Outline& outline = *object.outline;
    if (outline.rotated) shape.polygon = image::cornersOf(*outline.rotated);
    if (outline.hasPixels()) {
      shape.mask = &masks.emplace_back(Region(outline, pixels_.width(), pixels_.height())
                                           .toMask(pixels_.width(), pixels_.height()));
    }
    for (size_t i = 0; i < outline.keypoints.size(); i += 3) {
      const image::Point point{narrow(outline.keypoints[i]), narrow(outline.keypoints[i + 1])};
      shape.keypoints.push_back(outline.keypoints[i + 2] > 0.5 ? std::optional(point)
                                                               : std::nullopt);
    }
    return shape;
  }

  std::string figure(const std::string& caption, const Objects& objects, const Contender* by) {
    constexpr size_t kMostDrawn = 100;
    std::deque<Mask> masks;
    std::vector<image::LabelledBox> shapes;
    for (const Object& object : std::span(objects).first(std::min(kMostDrawn, objects.size()))) {
      shapes.push_back(shapeOf(object, by, masks));
    }
    image::Image drawn = pixels_;
    image::drawBoxes(drawn, shapes, font_);
    return fmt::format("<figure>{}<figcaption>{}: {}</figcaption></figure>", pictureElement(drawn),
                       caption, objects.size());
  }

  const Dataset& dataset_;
  size_t index_;
  image::Image pixels_;
  image::Font font_{""};
};

}  // namespace

std::string renderExamples(const Dataset& dataset, std::span<const Contender> contenders) {
  const std::vector<size_t> pictures = notablePictures(contenders);
  std::string html = contenders.size() > 1 ? "<h2>Where the models differ most</h2>"
                                           : "<h2>Where it errs most</h2>";
  if (pictures.empty()) return html + "<p>No picture stands out.</p>\n";
  if (!dataset.classifies()) {
    html += fmt::format(
        R"(<p class="note">Results that score {} or more are drawn, and counted below each picture.</p>)",
        kVisibleScore);
  }
  for (const size_t index : pictures) {
    const std::string& file = dataset.pictures[index].file;
    // Stored results can be scored without their pictures.
    std::error_code ignored;
    const bool isThere = std::filesystem::is_regular_file(file, ignored);
    html += fmt::format(
        "<h3>{}</h3><div class=\"row\">{}</div>\n", escapeMarkup(file),
        isThere ? Example(dataset, index).render(contenders) : "The picture was not found.");
  }
  return html;
}

}  // namespace graft::eval
