// The main job through the C++ API, so that the sanitizers see all of it.
#include "graft/detector.h"

#include <future>

#include "graft/convert.h"
#include "helpers/models.h"
#include "image/codecs.h"
#include "support/files.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FloatNear;

class DetectorApi : public testing::TestWithParam<NmsForm> {
 protected:
  void SetUp() override {
    report_ = convert(sourceFile("examples/shapes/shapes.onnx"), model_,
                      {.dynamicBatch = true,
                       .names = "circle,square,triangle",
                       .nms = NmsOptions{.form = GetParam(), .confidence = 0.5F}});
  }

  TemporaryFolder folder_;
  fs::path model_ = folder_.path() / "detector.onnx";
  fs::path pictures_ = sourceFile("examples/shapes/pictures");
  ConvertReport report_;
};

TEST_P(DetectorApi, FindsADiscInMemoryFromSeveralThreads) {
  EXPECT_EQ(report_.head, "yolov5");
  EXPECT_TRUE(report_.verification.done);
  EXPECT_GT(report_.verification.detections, 0);

  const image::Image empty(50, 80);
  image::Image disc(300, 200);
  for (int y = 0; y < 200; ++y) {
    for (int x = 0; x < 300; ++x) disc.pixel(x, y)[1] = std::hypot(x - 200, y - 90) < 40 ? 250 : 40;
  }
  const Detector detector(model_, {.batch = 2});
  const std::array pictures = {empty.view(), disc.view(), disc.view()};
  auto other = std::async(std::launch::async, [&] { return detector.detect(pictures); });
  for (const auto& results : {detector.detect(pictures), other.get()}) {
    ASSERT_THAT(results, ElementsAre(testing::IsEmpty(), testing::SizeIs(1), testing::SizeIs(1)));
    EXPECT_EQ(results[2][0].name, "circle");
    EXPECT_THAT(results[2][0].box, ElementsAre(FloatNear(160, 4), FloatNear(50, 4),
                                               FloatNear(240, 4), FloatNear(130, 4)));
  }
}

TEST_P(DetectorApi, ReportsFilesInOrderAndStopsWhenTheCallerThrows) {
  const Detector detector(model_, {.batch = 3});
  const std::array inputs = {folder_.path() / "absent.jpg", pictures_};
  size_t next = 0;
  const auto inOrder = [&](const FileResult& result) {
    EXPECT_EQ(result.index, next++);
    EXPECT_EQ(result.error.empty(), result.index > 0);
  };
  const RunSummary summary =
      detector.detectFiles(inputs, inOrder, {.folder = folder_.path() / "drawn"});
  EXPECT_EQ(summary.images, 8U);
  EXPECT_EQ(summary.failures, 1U);
  EXPECT_TRUE(fs::exists(folder_.path() / "drawn/scene8.jpg"));
  EXPECT_THAT(
      [&] { detector.detectFiles(inputs, [](const FileResult&) { throw Error("enough"); }); },
      failsWith("enough"));
}

INSTANTIATE_TEST_SUITE_P(Forms, DetectorApi,
                         testing::Values(NmsForm::kOnnx, NmsForm::kFused, NmsForm::kTrtEfficient,
                                         NmsForm::kTrtBatched),
                         [](const auto& form) { return std::to_string(form.index); });

}  // namespace
}  // namespace graft::test
