// The C API under the sanitizers, with small models whose results are known.
#include "graft/c_api.h"

#include <rapidcheck/gtest.h>

#include <future>
#include <random>

#include "c_api/status.h"
#include "graft/convert.h"
#include "helpers/models.h"
#include "image/codecs.h"
#include "support/error.h"
#include "support/files.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FloatEq;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Colour = std::array<uint8_t, 3>;

constexpr std::array kFormats = {GRAFT_PIXEL_RGB, GRAFT_PIXEL_BGR, GRAFT_PIXEL_RGBA,
                                 GRAFT_PIXEL_BGRA, GRAFT_PIXEL_GRAY};

// The last argument of a call, which then holds its error.
class Outcome {
 public:
  Outcome() = default;
  Outcome(const Outcome&) = delete;
  Outcome& operator=(const Outcome&) = delete;
  ~Outcome() { graft_error_free(error_); }

  operator graft_error**() { return &error_; }
  std::string message() const { return error_ == nullptr ? "" : graft_error_message(error_); }
  void require(graft_status status) const {
    if (status != GRAFT_OK || error_ != nullptr) throw std::runtime_error(message());
  }

 private:
  graft_error* error_ = nullptr;
};

// The message of a call that must be refused. It must also do without a place for the error.
template <class Function, class... Arguments>
std::string refusal(Function* function, Arguments... arguments) {
  Outcome outcome;
  EXPECT_EQ(function(arguments..., outcome), GRAFT_BAD_INPUT);
  EXPECT_EQ(function(arguments..., nullptr), GRAFT_BAD_INPUT);
  return outcome.message();
}

// Its memory ends with the last pixel, so that the sanitizer sees a read of that row's padding.
class Pixels {
 public:
  Pixels(int width, int height, const std::function<Colour(int, int)>& colourAt,
         graft_pixel_format format = GRAFT_PIXEL_RGB, int padding = 0, bool bottomUp = false) {
    const std::string_view order = std::array{"rgb", "bgr", "rgba", "bgra", "r"}.at(format - 1);
    const int rowBytes = width * static_cast<int>(order.size());
    const ptrdiff_t step = rowBytes + padding;
    bytes_ = std::vector<uint8_t>(step * (height - 1) + rowBytes);
    std::ranges::generate(bytes_, [noise = std::minstd_rand(width)]() mutable { return noise(); });
    uint8_t* top = &bytes_[bottomUp ? step * (height - 1) : 0];
    image = {top, width, height, static_cast<int32_t>(bottomUp ? -step : step), format};
    for (int y = 0; y < height; ++y) {
      uint8_t* byte = top + ptrdiff_t{y} * image.stride;
      for (int x = 0; x < width; ++x) {
        const Colour colour = colourAt(x, y);
        for (const char channel : order) {
          if (channel != 'a') *byte = colour.at(std::string_view("rgb").find(channel));
          ++byte;
        }
      }
    }
  }

  graft_image image{};

 private:
  std::vector<uint8_t> bytes_;
};

Colour black(int /*x*/, int /*y*/) { return {}; }
Colour disc(int x, int y) {
  return {0, std::hypot(x - 200, y - 90) < 40 ? uint8_t{250} : uint8_t{40}, 0};
}

graft_detector_options detectorDefaults() {
  graft_detector_options options;
  graft_detector_options_init(&options, sizeof options);
  return options;
}

Owned<graft_detector> open(const fs::path& model, const graft_detector_options* options = nullptr) {
  graft_detector* detector = nullptr;
  Outcome outcome;
  outcome.require(graft_detector_open(model.c_str(), options, &detector, outcome));
  return {detector, graft_detector_free};
}

Owned<graft_detections> run(const Owned<graft_detector>& detector, const graft_image& image) {
  graft_detections* found = nullptr;
  Outcome outcome;
  outcome.require(graft_detector_run(detector.get(), &image, 1, &found, outcome));
  return {found, graft_detections_free};
}

const graft_detection& only(const Owned<graft_detections>& found) {
  if (graft_detections_count(found.get()) != 1) throw std::runtime_error("not one detection");
  return *graft_detections_get(found.get(), 0);
}

class CApi : public testing::Test {
 protected:
  fs::path write(const onnx::ModelProto& model, const std::string& name = "source.onnx") const {
    writeBytes(folder_.path() / name, model.SerializeAsString());
    return folder_.path() / name;
  }

  fs::path converted(const std::string& graph, ConvertOptions options) const {
    options.verify = false;
    convert(write(parseModel(graph)), folder_.path() / "modèle 模型.onnx", options);
    return folder_.path() / "modèle 模型.onnx";
  }

  // A YOLOv8 head of 40 anchors, of which the first has these numbers. Its one mask prototype is
  // above 0 in the upper right corner of the input.
  fs::path constantHead(const std::string& kind, const std::vector<float>& numbers) const {
    std::vector<float> head(numbers.size() * 40);
    for (size_t i = 0; i < numbers.size(); ++i) head[i * 40] = numbers[i];
    std::vector<int> corner(size_t{16} * 32);
    for (int i = 0; i < 16 * 32; ++i) corner[i] = i / 32 < 4 && i % 32 >= 20 ? 1 : -1;
    const bool masks = kind == "segment";
    return converted(
        fmt::format(R"(g (float[1,3,16,32] x) => (float[1,{0},40] y{3})
            <float[1,{0},40] head = {{{1}}}, float[1,1,16,32] corner = {{{2}}}> {{
            m = ReduceMean<keepdims=0>(x) z = Sub(m, m) y = Add(head, z) {4} }})",
                    numbers.size(), fmt::join(head, ","), fmt::join(corner, ","),
                    masks ? ", float[1,1,16,32] p" : "", masks ? "p = Add(corner, z)" : ""),
        {.nms = NmsOptions{},
         .head = kind,
         .keypoints = kind == "pose" ? std::optional(std::array<int64_t, 2>{2, 3}) : std::nullopt});
  }

  // Its scores are the softmax of the mean red, green and blue, each from 0 to 1.
  fs::path colourClassifier() const {
    return converted(R"(g (float[1,3,8,8] x) => (float[1,3] y) {
        p = GlobalAveragePool(x) f = Flatten(p) y = Softmax(f) })",
                     {.names = "röd,grön,blå", .head = "classifier", .preprocess = "stretch"});
  }

  TemporaryFolder folder_;
  fs::path shapes_ = sourceFile("examples/shapes/shapes.onnx");
};

TEST_F(CApi, FindsADiscInAMixedBatchFromSeveralThreads) {
  const fs::path model = folder_.path() / "batched.onnx";
  convert(shapes_, model,
          {.dynamicBatch = true, .names = "circle,square,triangle", .verify = false});
  graft_detector_options options = detectorDefaults();
  options.confidence = 0.5F;
  options.batch = 2;
  options.provider = GRAFT_PROVIDER_CPU;
  auto detector = open(model, &options);
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_DETECT);
  EXPECT_THAT(graft_detector_preprocessing(detector.get()), HasSubstr("centre"));
  EXPECT_EQ(graft_detector_warning(detector.get(), 0), nullptr);

  const Pixels empty(50, 80, black, GRAFT_PIXEL_GRAY);
  const Pixels packed(300, 200, disc);
  const Pixels bitmap(300, 200, disc, GRAFT_PIXEL_BGRA, 7, /*bottomUp=*/true);
  const std::array images = {empty.image, packed.image, bitmap.image};
  const auto work = [&] {
    std::array<graft_detections*, 3> results{};
    EXPECT_EQ(graft_detector_run(detector.get(), images.data(), 3, results.data(), nullptr), 0);
    return results;
  };
  auto other = std::async(std::launch::async, work);
  const std::array both = {work(), other.get()};
  detector.reset();
  for (const auto& results : both) {
    EXPECT_EQ(graft_detections_count(results[0]), 0);
    graft_detections_free(results[0]);
    for (graft_detections* result : {results[1], results[2]}) {
      const Owned<graft_detections> found(result, graft_detections_free);
      const graft_detection& one = only(found);
      EXPECT_STREQ(one.name, "circle");
      EXPECT_THAT(one.box, Pointwise(FloatNear(4), std::array{160, 50, 240, 130}));
      EXPECT_TRUE(!one.rotated_box && !one.mask && !one.alpha && !one.keypoints);
      EXPECT_EQ(graft_detections_get(result, 1), nullptr);
      EXPECT_EQ(graft_detections_get(result, -1), nullptr);
    }
  }
}

TEST_F(CApi, WarnsOfAFixedBatch) {
  graft_detector_options options = detectorDefaults();
  options.batch = 3;
  const auto detector = open(shapes_, &options);
  EXPECT_THAT(graft_detector_warning(detector.get(), 0), HasSubstr("batch is fixed at 1"));
  EXPECT_EQ(graft_detector_warning(detector.get(), 1), nullptr);
}

TEST_F(CApi, ClassifiesAColourInEachFormat) {
  const auto detector = open(colourClassifier());
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_CLASSIFY);
  const double sum = std::exp(0.2) + std::exp(0.0) + std::exp(1.0);
  for (const graft_pixel_format format : std::span(kFormats).first(4)) {
    const Pixels blue(5, 7, [](int, int) { return Colour{51, 0, 255}; }, format);
    const auto found = run(detector, blue.image);
    ASSERT_EQ(graft_detections_count(found.get()), 3);
    const graft_detection& best = *graft_detections_get(found.get(), 0);
    EXPECT_STREQ(best.name, "blå");
    EXPECT_EQ(best.class_id, 2);
    EXPECT_NEAR(best.score, std::exp(1.0) / sum, 1e-5);
    EXPECT_THAT(best.box, ElementsAre(0, 0, 5, 7));
    EXPECT_STREQ(graft_detections_get(found.get(), 1)->name, "röd");
  }
}

TEST_F(CApi, TakesTheConfidenceAndThePreprocessing) {
  graft_detector_options options = detectorDefaults();
  options.confidence = 0.5F;
  options.preprocess = "stretch-bgr";
  const Pixels blue(5, 7, [](int, int) { return Colour{0, 0, 255}; });
  EXPECT_STREQ(only(run(open(colourClassifier(), &options), blue.image)).name, "röd");
}

// Each score depends on every value of the input, which no picture here exceeds in size.
TEST_F(CApi, StridesAndFormatsGiveWhatPackedRgbGives) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same model each time
  std::vector<float> weights(size_t{3} * 40 * 40 * 5);
  for (float& weight : weights) weight = std::uniform_real_distribution(-0.05F, 0.05F)(random);
  const auto detector = open(converted(
      fmt::format(R"(g (float[1,3,40,40] x) => (float[1,5] y) <float[4800,5] w = {{{:.6f}}}> {{
          f = Flatten(x) s = MatMul(f, w) y = Softmax(s) }})",
                  fmt::join(weights, ",")),
      {.head = "classifier", .preprocess = "stretch"}));
  const auto scoresOf = [&](const Pixels& pixels) {
    const auto found = run(detector, pixels.image);
    std::array<float, 5> scores{};
    for (int i = 0; i < 5; ++i) {
      const graft_detection& one = *graft_detections_get(found.get(), i);
      scores.at(one.class_id) = one.score;
    }
    return scores;
  };
  EXPECT_TRUE(rc::check([&] {
    const auto between = [](int low, int high) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
    };
    const int width = between(1, 40);
    const int height = between(1, 40);
    const graft_pixel_format format = *rc::gen::elementOf(kFormats);
    std::mt19937 noise(between(0, 1 << 20));
    std::vector<Colour> colours(static_cast<size_t>(width) * height);
    for (Colour& colour : colours) {
      std::ranges::generate(colour, std::ref(noise));
      if (format == GRAFT_PIXEL_GRAY) colour.fill(colour[0]);
    }
    const auto at = [&](int x, int y) { return colours[y * width + x]; };
    const auto given = scoresOf({width, height, at, format, between(0, 9), between(0, 1) == 1});
    RC_ASSERT(given == scoresOf({width, height, at}));
    colours[between(0, width * height - 1)][between(0, 2)] ^= 128;
    RC_ASSERT(given != scoresOf({width, height, at}));
  }));
}

TEST_F(CApi, GivesKeypoints) {
  const auto detector = open(constantHead("pose", {16, 8, 10, 6, 0.75F, 1, 2, 0.5F, 3, 4, 0.25F}));
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_POSE);
  const auto found = run(detector, Pixels(64, 32, black).image);
  const graft_detection& one = only(found);
  EXPECT_THAT(one.box, ElementsAre(22, 10, 42, 22));
  EXPECT_EQ(one.score, 0.75F);
  EXPECT_THAT(std::vector(one.keypoints, one.keypoints + one.keypoint_count),
              ElementsAre(testing::FieldsAre(2, 4, 0.5F), testing::FieldsAre(6, 8, 0.25F)));
}

TEST_F(CApi, GivesRotatedBoxes) {
  const auto detector = open(constantHead("obb", {16, 8, 10, 6, 0.75F, 0.5F}));
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_OBB);
  const auto found = run(detector, Pixels(64, 32, black).image);
  ASSERT_NE(only(found).rotated_box, nullptr);
  EXPECT_THAT(*only(found).rotated_box,
              testing::FieldsAre(32, 16, FloatEq(20), FloatEq(12), FloatEq(0.5F)));
}

TEST_F(CApi, GivesMasksAndDecodesThem) {
  const auto detector = open(constantHead("segment", {16, 8, 32, 16, 0.9F, 1}));
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_SEGMENT);
  const auto found = run(detector, Pixels(32, 16, black).image);
  const graft_mask* mask = only(found).mask;
  ASSERT_NE(mask, nullptr);
  EXPECT_EQ(mask->runs[0], 20U * 16);
  std::vector<uint8_t> pixels(size_t{32} * 16, 7);
  ASSERT_EQ(graft_mask_decode(mask, pixels.data(), std::ssize(pixels), nullptr), GRAFT_OK);
  for (int i = 0; i < 32 * 16; ++i) ASSERT_EQ(pixels[i], i / 32 < 4 && i % 32 >= 20 ? 255 : 0) << i;

  EXPECT_THAT(refusal(graft_mask_decode, mask, pixels.data(), 511), HasSubstr("at least 512"));
  EXPECT_THAT(refusal(graft_mask_decode, mask, nullptr, 512), HasSubstr("`pixels` is NULL"));
  EXPECT_THAT(refusal(graft_mask_decode, nullptr, pixels.data(), 512), HasSubstr("`mask` is NULL"));
  for (const graft_mask& bad :
       {graft_mask{mask->runs, mask->run_count, 16, 16},
        graft_mask{mask->runs, mask->run_count, -32, -16}, graft_mask{mask->runs, -1, 32, 16}}) {
    EXPECT_THAT(refusal(graft_mask_decode, &bad, pixels.data(), 512), HasSubstr("do not add up"));
  }
}

TEST_F(CApi, GivesTheOpacityOfAMatte) {
  const auto detector = open(converted(R"(g (float[1,3,16,32] x) => (float[1,1,16,32] y)
      <float[1,3,1,1] w = {4, 0, 0}, float[1] b = {-2}> { c = Conv(x, w, b) y = Sigmoid(c) })",
                                       {.head = "matting", .preprocess = "stretch"}));
  EXPECT_EQ(graft_detector_task(detector.get()), GRAFT_TASK_SEMANTIC);
  const Pixels ramp(32, 16, [](int x, int y) { return Colour{static_cast<uint8_t>(7 * x + y)}; });
  const auto found = run(detector, ramp.image);
  ASSERT_EQ(graft_detections_count(found.get()), 2);
  EXPECT_EQ(graft_detections_get(found.get(), 0)->alpha, nullptr);
  const uint8_t* alpha = graft_detections_get(found.get(), 1)->alpha;
  ASSERT_NE(alpha, nullptr);
  for (int y = 0; y < 16; ++y) {
    for (int x = 0; x < 32; ++x) {
      ASSERT_NEAR(*alpha++, 255 / (1 + std::exp(2 - 4 * (7 * x + y) / 255.0)), 0.51);
    }
  }
}

TEST_F(CApi, RunsACustomOp) {
  onnx::ModelProto proto = parseModel(R"(g (float[1,3,8,8] x) => (float[1,3] y)
      <float[1] w = {-1}, float[1,3] s> {
      p = GlobalAveragePool(x) f = Flatten(p) s = example.Scale(f, w) y = Softmax(s) })");
  proto.add_opset_import()->set_domain("example");
  proto.mutable_opset_import()->rbegin()->set_version(1);
  const fs::path model = write(proto);
  graft_detector_options options = detectorDefaults();
  options.preprocess = "stretch";
  EXPECT_THAT(refusal(graft_load_op_library, model.c_str()), HasSubstr("source.onnx"));
  EXPECT_THAT(refusal(graft_load_op_library, nullptr), HasSubstr("`path` is NULL"));
  ASSERT_EQ(graft_load_op_library(GRAFT_EXAMPLE_OP, nullptr), GRAFT_OK);
  const Pixels yellow(4, 4, [](int, int) { return Colour{255, 255, 0}; });
  EXPECT_EQ(graft_detections_get(run(open(model, &options), yellow.image).get(), 0)->class_id, 2);
}

TEST_F(CApi, RefusesWhatIsNoImage) {
  const auto detector = open(colourClassifier());
  const Pixels good(4, 4, black, GRAFT_PIXEL_RGBA);
  const uint8_t* pixels = good.image.pixels;
  const std::vector<std::pair<graft_image, std::string>> cases = {
      {{nullptr, 4, 4, 16, GRAFT_PIXEL_RGB}, "`pixels` is NULL"},
      {{pixels, 0, 4, 16, GRAFT_PIXEL_RGB}, "it has 0x4 pixels"},
      {{pixels, 4, 0, 16, GRAFT_PIXEL_RGB}, "it has 4x0 pixels"},
      {{pixels, -4, -4, 16, GRAFT_PIXEL_BGR}, "it has -4x-4 pixels"},
      {{pixels, 1 << 16, 1 << 16, 1 << 18, GRAFT_PIXEL_RGB}, "it has 65536x65536 pixels"},
      {{pixels, INT32_MAX, INT32_MAX, INT32_MIN, GRAFT_PIXEL_RGBA}, "it has 2147483647x"},
      {{pixels, 1 << 28, 1, 16, GRAFT_PIXEL_RGBA}, "`stride` is 16"},
      {{pixels, 4, 4, 0, GRAFT_PIXEL_GRAY}, "`stride` is 0"},
      {{pixels, 4, 4, 11, GRAFT_PIXEL_RGB}, "`stride` is 11\n  expected: at least 12"},
      {{pixels, 4, 4, 15, GRAFT_PIXEL_BGRA}, "`stride` is 15\n  expected: at least 16"},
      {{pixels, 4, 4, -11, GRAFT_PIXEL_BGR}, "`stride` is -11"},
      {{pixels, 4, 4, 16, 0}, "`format` is 0"},
      {{pixels, 4, 4, 16, 6}, "`format` is 6"}};
  const auto earlier = run(detector, good.image);
  for (const auto& [bad, part] : cases) {
    const std::array images = {good.image, bad};
    std::array results = {earlier.get(), earlier.get()};
    EXPECT_THAT(refusal(graft_detector_run, detector.get(), images.data(), 2, results.data()),
                HasSubstr("image 1: " + part));
    EXPECT_THAT(results, testing::Each(nullptr));
  }
  graft_detections* found = nullptr;
  const auto refused = [](auto... arguments) { return refusal(graft_detector_run, arguments...); };
  EXPECT_THAT(refused(nullptr, &good.image, 1, &found), HasSubstr("`detector` is NULL"));
  EXPECT_THAT(refused(detector.get(), nullptr, 1, &found), HasSubstr("`images` is NULL"));
  EXPECT_THAT(refused(detector.get(), &good.image, 1, nullptr), HasSubstr("`results` is NULL"));
  EXPECT_THAT(refused(detector.get(), &good.image, 0, &found), HasSubstr("`count` is 0"));
  EXPECT_THAT(refused(detector.get(), &good.image, -1, &found), HasSubstr("`count` is -1"));
}

TEST_F(CApi, RefusesMissingAndDamagedModels) {
  const auto earlier = open(shapes_);
  const auto refused = [&](const char* model) {
    graft_detector* detector = earlier.get();
    const std::string message = refusal(graft_detector_open, model, nullptr, &detector);
    EXPECT_EQ(detector, nullptr);
    return message;
  };
  EXPECT_THAT(refused(nullptr), HasSubstr("`model` is NULL"));
  EXPECT_THAT(refused(""), HasSubstr("`model` is empty"));
  EXPECT_THAT(refused("absent é.onnx"), HasSubstr("absent é.onnx"));
  EXPECT_THAT(refused("absent \xff.onnx"), HasSubstr("absent \uFFFD.onnx"));
  EXPECT_THAT(refused(std::string(5000, 'a').c_str()), HasSubstr("aaaa"));
  EXPECT_THAT(refused(folder_.path().c_str()), HasSubstr(folder_.path().string()));
  const fs::path cut = folder_.path() / "cut.onnx";
  for (const size_t length : {0, 1, 5000}) {
    writeBytes(cut, readBytes(shapes_).substr(0, length));
    EXPECT_THAT(refused(cut.c_str()), HasSubstr("cut.onnx"));
  }
  EXPECT_THAT(refusal(graft_detector_open, shapes_.c_str(), nullptr, nullptr),
              HasSubstr("`detector` is NULL"));
}

TEST_F(CApi, RefusesBadOptions) {
  using Options = graft_detector_options;
  const auto with = [&](auto field, auto value) {
    Options options = detectorDefaults();
    options.*field = value;
    graft_detector* detector = nullptr;
    return refusal(graft_detector_open, shapes_.c_str(), &options, &detector);
  };
  for (const uint32_t size : {0U, 39U, UINT32_MAX}) {
    EXPECT_THAT(with(&Options::struct_size, size), HasSubstr("call graft_detector_options_init"));
  }
  EXPECT_THAT(with(&Options::threads, -1), HasSubstr("threads is -1"));
  EXPECT_THAT(with(&Options::batch, -1), HasSubstr("batch is -1"));
  EXPECT_THAT(with(&Options::tile, -1), HasSubstr("tile is -1"));
  EXPECT_THAT(with(&Options::provider, 6), HasSubstr("`provider` is 6"));
  EXPECT_THAT(with(&Options::provider, GRAFT_PROVIDER_ROCM), testing::ContainsRegex("ROC|rocm"));
  for (const float confidence : {-0.5F, 1.5F, NAN}) {
    EXPECT_THAT(with(&Options::confidence, confidence), HasSubstr("conf is"));
  }
  EXPECT_THAT(with(&Options::ort, "no-such-ort"), HasSubstr("no-such-ort"));
  EXPECT_THAT(with(&Options::preprocess, "no-such-name"), HasSubstr("no-such-name"));
}

TEST_F(CApi, TakesTheOptionsOfALaterReleaseUnlessTheyAreUsed) {
  struct {
    graft_detector_options known;
    int64_t added = 7;
  } options;
  graft_detector_options_init(&options.known, sizeof options);
  EXPECT_EQ(options.added, 0);
  EXPECT_NO_THROW(open(shapes_, &options.known));
  options.added = 1;
  graft_detector* detector = nullptr;
  EXPECT_THAT(refusal(graft_detector_open, shapes_.c_str(), &options.known, &detector),
              HasSubstr(fmt::format("Graft {} does not have", graft_version())));
}

// Compiled programs, and bindings in other languages, have these numbers built in.
TEST_F(CApi, KeepsTheLayoutsOfItsFirstRelease) {
  EXPECT_THAT(
      (std::array{sizeof(graft_image), offsetof(graft_image, stride), sizeof(graft_keypoint),
                  offsetof(graft_mask, height), offsetof(graft_detection, name),
                  offsetof(graft_detection, keypoint_count), offsetof(graft_text_line, score),
                  offsetof(graft_detector_options, preprocess),
                  offsetof(graft_ocr_options, dictionary)}),
      ElementsAre(24, 16, 12, 16, 24, 64, 40, 32, 40));
  std::vector<uint64_t> first(5);
  auto* options = reinterpret_cast<graft_detector_options*>(first.data());
  graft_detector_options_init(options, 40);
  EXPECT_NO_THROW(open(shapes_, options));
}

TEST_F(CApi, ReadsPictureFiles) {
  const Pixels drawn(300, 200, disc);
  const fs::path file = folder_.path() / "圆.png";
  image::writeImage({drawn.image.pixels, 300, 200, 900}, file);
  graft_image* image = nullptr;
  ASSERT_EQ(graft_image_read(file.c_str(), &image, nullptr), GRAFT_OK);
  EXPECT_THAT(*image, testing::FieldsAre(testing::NotNull(), 300, 200, 900, GRAFT_PIXEL_RGB));
  EXPECT_EQ(std::memcmp(image->pixels, drawn.image.pixels, size_t{900} * 200), 0);
  graft_image_free(image);
  EXPECT_THAT(refusal(graft_image_read, shapes_.c_str(), &image), HasSubstr("cannot decode"));
  EXPECT_EQ(image, nullptr);
  EXPECT_THAT(refusal(graft_image_read, nullptr, &image), HasSubstr("`path` is NULL"));
  EXPECT_THAT(refusal(graft_image_read, file.c_str(), nullptr), HasSubstr("`image` is NULL"));
}

TEST_F(CApi, AccessorsTakeNull) {
  EXPECT_THAT((std::array<const void*, 6>{
                  graft_error_message(nullptr), graft_detector_preprocessing(nullptr),
                  graft_detector_warning(nullptr, 0), graft_detections_get(nullptr, 0),
                  graft_ocr_warning(nullptr, 0), graft_text_lines_get(nullptr, 0)}),
              testing::Each(nullptr));
  EXPECT_THAT((std::array{graft_detector_task(nullptr), graft_detections_count(nullptr),
                          graft_text_lines_count(nullptr)}),
              testing::Each(0));
  graft_detector_options_init(nullptr, sizeof(graft_detector_options));
  graft_ocr_options_init(nullptr, sizeof(graft_ocr_options));
  graft_error_free(nullptr);
  graft_image_free(nullptr);
  graft_detector_free(nullptr);
  graft_detections_free(nullptr);
  graft_ocr_free(nullptr);
  graft_text_lines_free(nullptr);
}

TEST_F(CApi, TurnsEachExceptionIntoAStatus) {
  const auto outcomeOf = [](const auto& thrown) {
    Outcome outcome;
    const graft_status status =
        c_api::guarded(outcome, [&] { std::rethrow_exception(std::make_exception_ptr(thrown)); });
    return std::pair(status, outcome.message());
  };
  using testing::Pair;
  EXPECT_THAT(outcomeOf(badInput("a").hint("b")), Pair(GRAFT_BAD_INPUT, "a\n  hint:     b"));
  EXPECT_THAT(outcomeOf(checkFailed("a")), Pair(GRAFT_CHECK_FAILED, "a"));
  EXPECT_THAT(outcomeOf(std::bad_alloc()), Pair(GRAFT_OUT_OF_MEMORY, HasSubstr("memory")));
  EXPECT_THAT(outcomeOf(std::logic_error("a")), Pair(GRAFT_OTHER_ERROR, "a"));
  EXPECT_THAT(outcomeOf(1), Pair(GRAFT_OTHER_ERROR, HasSubstr("unknown")));
}

// Whatever is bright is text. Each run of blue, green or red in a line is one character.
class CApiOcr : public CApi {
 protected:
  void SetUp() override {
    writeBytes(dictionary_, "蓝\n绿\n红\n");
    graft_ocr_options_init(&options_, sizeof options_);
    options_.dictionary = dictionary_.c_str();
    options_.max_side = 320;
  }

  std::string refused(const graft_ocr_options* options) const {
    graft_ocr* ocr = nullptr;
    return refusal(graft_ocr_open, detector_.c_str(), recogniser_.c_str(), options, &ocr);
  }

  fs::path detector_ = write(parseModel(R"(g (float[n,3,h,w] x) => (float[n,1,h,w] y)
      <float gain = {9}> { m = ReduceMax<axes=[1]>(x) s = Mul(m, gain) y = Sigmoid(s) })"),
                             "det.onnx");
  fs::path recogniser_ = write(parseModel(R"(g (float[n,3,48,w] x) => (float[n,t,5] y)
      <int64[1] axis = {2}, float[3,5] k = {0,9,0,0,0, 0,0,9,0,0, 0,0,0,9,0},
       float[5] b = {4,0,0,0,-9}> {
      p = MaxPool<kernel_shape=[48,8], strides=[48,8]>(x) q = Squeeze(p, axis)
      r = Transpose<perm=[0,2,1]>(q) lit = Sign(r)
      s = MatMul(lit, k) a = Add(s, b) y = Softmax(a) })"),
                               "rec.onnx");
  fs::path dictionary_ = folder_.path() / "字典.txt";
  graft_ocr_options options_{};
};

// The grey between red and green is bright to the detector, and dark to the recogniser.
Colour bars(int x, int y) {
  if (y >= 30 && y < 50 && x >= 40 && x < 200) {
    if (x >= 108 && x < 132) return {125, 125, 125};
    return x < 108 ? Colour{255, 0, 0} : Colour{0, 255, 0};
  }
  return y >= 110 && y < 130 && x >= 40 && x < 140 ? Colour{0, 0, 255} : Colour{};
}

TEST_F(CApiOcr, ReadsABatchAndItsLinesOutliveThePipeline) {
  graft_ocr* ocr = nullptr;
  Outcome outcome;
  outcome.require(graft_ocr_open(detector_.c_str(), recogniser_.c_str(), &options_, &ocr, outcome));
  const Pixels empty(40, 40, black, GRAFT_PIXEL_GRAY);
  const Pixels packed(256, 160, bars);
  const Pixels bitmap(256, 160, bars, GRAFT_PIXEL_BGR, 5, /*bottomUp=*/true);
  std::array images = {empty.image, packed.image, bitmap.image};
  std::array<graft_text_lines*, 3> pages{};
  outcome.require(graft_ocr_run(ocr, images.data(), 3, pages.data(), outcome));

  images[2].stride = 256;
  auto others = pages;
  EXPECT_THAT(refusal(graft_ocr_run, ocr, images.data(), 3, others.data()),
              HasSubstr("image 2: `stride` is 256"));
  EXPECT_THAT(others, testing::Each(nullptr));
  EXPECT_THAT(refusal(graft_ocr_run, nullptr, images.data(), 1, others.data()),
              HasSubstr("`ocr` is NULL"));
  EXPECT_EQ(graft_ocr_warning(ocr, -1), nullptr);
  graft_ocr_free(ocr);

  EXPECT_EQ(graft_text_lines_count(pages[0]), 0);
  for (const graft_text_lines* lines : {pages[1], pages[2]}) {
    ASSERT_EQ(graft_text_lines_count(lines), 2);
    const graft_text_line& first = *graft_text_lines_get(lines, 0);
    EXPECT_STREQ(first.text, "红绿");
    EXPECT_NEAR(first.score, 1 / (1 + std::exp(4.0 - 9)), 1e-4);
    // DB widens a box by 1.5 times its area over its perimeter, here 13 pixels.
    EXPECT_THAT(first.polygon,
                Pointwise(FloatNear(2), std::array{27, 17, 213, 17, 213, 63, 27, 63}));
    EXPECT_STREQ(graft_text_lines_get(lines, 1)->text, "蓝");
    EXPECT_EQ(graft_text_lines_get(lines, 2), nullptr);
  }
  std::ranges::for_each(pages, graft_text_lines_free);
}

TEST_F(CApiOcr, RefusesBadModelsAndOptions) {
  using Options = graft_ocr_options;
  const auto with = [&](auto field, auto value) {
    Options options = options_;
    options.*field = value;
    return refused(&options);
  };
  EXPECT_THAT(refused(nullptr), HasSubstr("no dictionary"));
  EXPECT_THAT(with(&Options::struct_size, 47), HasSubstr("call graft_ocr_options_init"));
  EXPECT_THAT(with(&Options::threads, -1), HasSubstr("threads is -1"));
  EXPECT_THAT(with(&Options::provider, -1), HasSubstr("`provider` is -1"));
  EXPECT_THAT(with(&Options::confidence, 2), HasSubstr("conf is 2"));
  EXPECT_THAT(with(&Options::max_side, 0), HasSubstr("max-side is 0"));
  EXPECT_THAT(with(&Options::ort, "no-such-ort"), HasSubstr("no-such-ort"));
  EXPECT_THAT(with(&Options::classifier, "absent.onnx"), HasSubstr("absent.onnx"));
  graft_ocr* ocr = nullptr;
  const auto opening = [&](const char* detector, const char* recogniser) {
    return refusal(graft_ocr_open, detector, recogniser, &options_, &ocr);
  };
  EXPECT_THAT(opening(nullptr, recogniser_.c_str()), HasSubstr("`detector` is NULL"));
  EXPECT_THAT(opening(detector_.c_str(), nullptr), HasSubstr("`recogniser` is NULL"));
  EXPECT_THAT(opening(recogniser_.c_str(), detector_.c_str()), HasSubstr("no text recogniser"));
}

}  // namespace
}  // namespace graft::test
