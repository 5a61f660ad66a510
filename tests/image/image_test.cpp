// The Python tests compare pixels with OpenCV and Pillow. These watch the edges of buffers.
#include <algorithm>
#include <cmath>
#include <random>

#include "helpers/models.h"
#include "helpers/properties.h"
#include "image/codecs.h"
#include "image/draw.h"
#include "image/letterbox.h"

namespace graft::test {
namespace {

using image::Image;

Image noisePicture(int width, int height, uint32_t seed) {
  std::mt19937 random(seed);
  Image picture(width, height);
  std::generate_n(picture.pixel(0, 0), width * height * 3,
                  [&] { return static_cast<uint8_t>(random()); });
  return picture;
}

std::span<const uint8_t> bytesOf(const Image& picture) {
  return {picture.view().pixels, picture.view().stride * picture.height()};
}

RC_GTEST_PROP(Letterbox, GivesTheSameBytesOnEveryTarget, ()) {
  const Image picture = noisePicture(pick(1, 90), pick(1, 90), pick(0, 999));
  const int64_t colours = pick(0, 3) == 0 ? 1 : 3;
  const int64_t height = pick(4, 70);
  const int64_t width = pick(4, 70);
  const Shape shape =
      pick(0, 1) == 0 ? Shape{1, colours, height, width} : Shape{1, height, width, colours};
  const ElementType type =
      std::array{ElementType::kFloat, ElementType::kHalf, ElementType::kUint8}[pick(0, 2)];
  const auto last = [](const auto& names) { return static_cast<int>(names.size()) - 1; };
  const image::Preprocess preprocess{
      .fit = static_cast<image::Fit>(pick(0, last(image::kFitNames))),
      .interpolation = static_cast<image::Interpolation>(pick(0, last(image::kInterpolationNames))),
      .crop = pick(0, 1) == 0 ? 1 : static_cast<float>(pick(30, 99)) / 100,
      .sizeRounding = static_cast<image::Rounding>(pick(0, 2)),
      .cropRounding = static_cast<image::Rounding>(pick(0, 1)),
      .bgr = pick(0, 1) == 1};
  std::vector<Tensor> results;
  onEveryTarget([&] {
    const Tensor& input = results.emplace_back(type, shape);
    std::ranges::fill(input.bytes(), static_cast<std::byte>(results.size()));
    const image::Placement at = image::letterbox(picture.view(), preprocess, input);
    RC_ASSERT(preprocess.crops() || (at.left + at.width <= width && at.top + at.height <= height));
    RC_ASSERT(std::ranges::equal(input.bytes(), results[0].bytes()));
  });
}

TEST(Letterbox, HonoursTheStrideOfAView) {
  Image wide = noisePicture(40, 9, 1);
  Image part(20, 9);
  for (int y = 0; y < 9; ++y) std::copy_n(wide.pixel(20, y), 60, part.pixel(0, y));
  const Tensor fromView(ElementType::kFloat, {1, 3, 16, 16});
  const Tensor fromCopy(ElementType::kFloat, {1, 3, 16, 16});
  image::letterbox({wide.pixel(20, 0), 20, 9, 120}, {}, fromView);
  image::letterbox(part.view(), {}, fromCopy);
  EXPECT_TRUE(std::ranges::equal(fromView.bytes(), fromCopy.bytes()));
  EXPECT_THAT([&] { image::letterbox({wide.pixel(0, 0), 20, 9, 59}, {}, fromView); },
              failsWith("no picture"));
}

RC_GTEST_PROP(Codecs, PngIsLossless, ()) {
  const Image picture = noisePicture(pick(1, 40), pick(1, 40), pick(0, 999));
  RC_ASSERT(std::ranges::equal(bytesOf(image::decode(image::encodePng(picture.view()))),
                               bytesOf(picture)));
}

RC_GTEST_PROP(Codecs, DamageGivesAnErrorOrAPicture, ()) {
  const Image picture = noisePicture(19, 11, 1);
  const std::string bytes =
      pick(0, 3) == 0 ? image::encodePng(picture.view()) : image::encodeJpeg(picture.view());
  try {
    RC_ASSERT(image::decode(damaged(bytes)).width() > 0);
  } catch (const Error& error) {
    RC_ASSERT(!error.message().empty());
  }
}

TEST(Codecs, AJpegMayLackItsClosingMarkerButNoPixels) {
  const std::string bytes = image::encodeJpeg(noisePicture(64, 64, 1).view());
  EXPECT_TRUE(std::ranges::equal(bytesOf(image::decode(bytes.substr(0, bytes.size() - 2))),
                                 bytesOf(image::decode(bytes))));
  EXPECT_THAT([&] { image::decode(bytes.substr(0, bytes.size() / 2)); },
              failsWith("premature end"));
}

RC_GTEST_PROP(Draw, MarksThePictureWhereverTheBoxesLie, ()) {
  Image picture(pick(1, 120), pick(1, 120));
  const auto coordinate = [] {
    return pick(0, 9) == 0 ? std::array{NAN, INFINITY, -1e30F}[pick(0, 2)]
                           : static_cast<float>(pick(-50, 170));
  };
  std::vector<image::LabelledBox> boxes(pick(1, 4));
  for (auto& box : boxes) {
    box = {{coordinate(), coordinate(), coordinate(), coordinate()},
           pick(-1, 999),
           "A" + *rc::gen::arbitrary<std::string>()};
  }
  image::Font font;
  image::drawBoxes(picture, boxes, font);
  RC_ASSERT(std::ranges::any_of(bytesOf(picture), [](uint8_t value) { return value != 0; }));
}

TEST(Font, KnowsWhatItCannotShow) {
  const image::Font font;
  EXPECT_TRUE(font.covers("café кошка γάτα"));
  EXPECT_FALSE(font.covers("猫"));
  EXPECT_THAT([] { image::Font{sourceFile("LICENSE")}; },
              failsWith("cannot be read as a TrueType"));
}

}  // namespace
}  // namespace graft::test
