// Each kind of edit once, so that the sanitizers see it. The Python tests hold them against
// oracles.
#include "graft/convert.h"

#include "graft/inspect.h"
#include "graft/verify.h"
#include "helpers/models.h"
#include "support/files.h"

namespace graft::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::IsEmpty;
using testing::Not;

class Convert : public testing::Test {
 protected:
  ConvertReport convertGraph(const std::string& text, const ConvertOptions& options) {
    writeBytes(source_, parseModel(text).SerializeAsString());
    return convert(source_, result_, options);
  }

  TemporaryFolder folder_;
  std::filesystem::path source_ = folder_.path() / "source.onnx";
  std::filesystem::path result_ = folder_.path() / "result.onnx";
  std::filesystem::path demo_ = sourceFile("examples/shapes/shapes.onnx");
};

TEST_F(Convert, FreesABatchThroughListsLiftsAndALoop) {
  const ConvertReport report =
      convertGraph(R"(g (float[1,4,6] x) => (float[n] rows, float[2,4,6] y) {
      half = Constant<value_float=0.5>()
      mask = Greater(x, half)
      found = NonZero(mask)
      tuples = Transpose(found)
      rows = GatherND(x, tuples)
      q, scale, zero = DynamicQuantizeLinear(x)
      rounded = DequantizeLinear(q, scale, zero)
      y = Concat<axis=0>(rounded, x) })",
                   {.dynamicBatch = true});
  EXPECT_EQ(report.loopedNodes, 2);
  EXPECT_THAT(report.outputs, Contains(Field(&TensorInfo::name, "rows_count")));
  EXPECT_THAT(report.verification.batchSizes, testing::ElementsAre(1, 2, 3));
}

TEST_F(Convert, GivesFloat16ThatAgreesWithTheOriginal) {
  const ConvertReport report =
      convert(demo_, result_, {.dynamicBatch = true, .fp16 = Fp16Options{}});
  EXPECT_GT(report.fp16.value_or(Fp16Report{}).nodes, 10);
  EXPECT_TRUE(verifyModels(demo_, result_).agree);
  EXPECT_FALSE(verifyModels(demo_, result_, {.tolerance = 1e-7}).agree);
}

TEST_F(Convert, LowersAPluginThatInspectWarnsOf) {
  const auto removed = Contains(Field(&Finding::id, "removed-plugin"));
  convert(demo_, source_, {.nms = NmsOptions{.form = NmsForm::kTrtBatched}});
  EXPECT_THAT(inspect(source_).findings, removed);
  EXPECT_EQ(convert(source_, result_, {.lower = true}).lowered.size(), 1);
  const InspectReport report = inspect(result_);
  EXPECT_THAT(report.findings, Not(removed));
  EXPECT_THAT(report.customOps, IsEmpty());
  EXPECT_GT(verifyModels(source_, result_, {.samples = {sourceFile("examples/shapes/pictures")}})
                .detections,
            10);
}

TEST_F(Convert, SuppressesOrientedBoxes) {
  for (const NmsForm form : {NmsForm::kOnnx, NmsForm::kFused, NmsForm::kTrtEfficient}) {
    const ConvertReport report =
        convertGraph("g (float[n,8,100] x) => (float[n,8,100] y) { y = Identity(x) }",
                     {.nms = NmsOptions{.form = form}, .head = "obb"});
    EXPECT_EQ(report.task, Task::kOriented);
    EXPECT_GT(report.verification.detections, 100);
  }
}

}  // namespace
}  // namespace graft::test
