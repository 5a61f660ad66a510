// Evaluation through the C++ API, so that the sanitizers see all of it.
#include "graft/eval.h"

#include <fstream>

#include "eval/data/dataset.h"
#include "eval/metrics/rle.h"
#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/files.h"

namespace graft::test {
namespace {

TEST(EvalApi, ComparesTwoModelsAndWritesThePage) {
  const TemporaryFolder folder;
  const auto model = sourceFile("examples/shapes/shapes.onnx");
  std::vector<size_t> steps;
  const EvalReport report =
      evaluate({model, model}, sourceFile("examples/shapes/labels.json"),
               {.reportFile = folder.path() / "report.html",
                .progress = [&](size_t done, size_t) { steps.push_back(done); }});
  EXPECT_THAT(steps, testing::ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_GT(report.models[0].metrics.at("map50"), 0.95);
  EXPECT_EQ(report.models[1].differences.at("map50_95").high, 0);
  EXPECT_THAT(readFile(folder.path() / "report.html", 1 << 24), testing::HasSubstr("triangle"));
}

RC_GTEST_PROP(Region, OfARectangleHasItsPixelsInsideThePicture, ()) {
  const std::array corners = {pick(-5, 12), pick(-5, 12), pick(13, 30), pick(13, 30)};
  const auto [left, top, right, bottom] =
      eval::Box{1.0 * corners[0], 1.0 * corners[1], 1.0 * corners[2], 1.0 * corners[3]};
  const eval::Region drawn({.polygons = {{left, top, right, top, right, bottom, left, bottom}}}, 20,
                           25);
  const double area =
      (std::min(right, 20.0) - std::max(left, 0.0)) * (std::min(bottom, 25.0) - std::max(top, 0.0));
  RC_ASSERT(drawn.area() == area);
  RC_ASSERT(eval::Region({.mask = drawn.toMask(20, 25)}, 20, 25).sharedWith(drawn) == area);
}

RC_GTEST_PROP(Coco, DamageGivesAnErrorOrLabels, ()) {
  std::string text =
      R"({"images": [{"id": 1, "width": 4, "height": 3}], "categories": [{"id": 2, "name": "a"}],
      "annotations": [{"image_id": 1, "category_id": 2, "segmentation": {"size": [3, 4], "counts": "246"}},
                      {"image_id": 1, "category_id": 2, "segmentation": [[0, 0, 3, 0, 3, 2]], "keypoints": [1, 1, 2]}]})";
  const std::string_view junk = "0-9e.,:\"[]{} n\\";
  for (int i = pick(1, 3); i > 0; --i) {
    text.replace(pick(0, static_cast<int>(text.size()) - 1), pick(0, 4), 1,
                 junk[pick(0, static_cast<int>(junk.size()) - 1)]);
  }
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "a.json") << text;
  try {
    RC_ASSERT(
        !eval::readDataset(folder.path() / "a.json", {.needsPictures = false}).pictures.empty());
  } catch (const Error& error) {
    RC_ASSERT(error.message().find("a.json") != std::string::npos);
  }
}

}  // namespace
}  // namespace graft::test
