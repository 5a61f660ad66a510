// The audit is what catches a wrong NMS, so each kind of wrong result must fail it.
#include "detect/audit.h"

#include "helpers/models.h"

namespace graft::test {
namespace {

using detect::Row;
using testing::HasSubstr;

const Row kBest = {{0, 0, 10, 10}, 0.9F, 0};
const Row kOverlapping = {{1, 0, 11, 10}, 0.8F, 0};
const Row kOtherClass = {{0, 0, 10, 10}, 0.7F, 1};
const Row kApart = {{50, 50, 60, 60}, 0.6F, 0};

std::string audit(const std::vector<Row>& rows, const NmsOptions& options = {},
                  float overlappingScore = 0.8F) {
  const std::vector<float> values = {5,    5,  10, 10, 1,    0.9F,
                                     0.5F,  //
                                     6,    5,  10, 10, 1,    overlappingScore,
                                     0,  //
                                     5,    5,  10, 10, 1,    0,
                                     0.7F,  //
                                     55,   55, 10, 10, 0.8F, 0.75F,
                                     0,  //
                                     90,   90, 10, 10, 0.2F, 1,
                                     0};
  Warnings warnings;
  const detect::Head head{.kind = &detect::headKindNamed("yolov5"), .classes = 2};
  return detect::auditRows(rows, values, {}, head,
                           detect::planNms(detect::resolve(options), {}, warnings), 1e-3F)
      .value_or("");
}

TEST(Audit, AcceptsRightResults) {
  EXPECT_EQ(audit({kBest, kOtherClass, kApart}), "");
  EXPECT_EQ(audit({kBest, kApart}, {.agnostic = true}), "");
  EXPECT_EQ(audit({kBest, kOtherClass}, {.maxDetections = 2}), "");
  EXPECT_EQ(audit({kBest}, {.topK = 2}), "");
  EXPECT_EQ(audit({kBest, kOverlapping, kOtherClass, kApart}, {.iou = 0.9F}), "");
}

TEST(Audit, AcceptsEitherWinnerOfANearTie) {
  EXPECT_EQ(audit({kBest, kOtherClass, kApart}, {}, 0.8999F), "");
  EXPECT_EQ(audit({{kOverlapping.box, 0.9001F, 0}, kOtherClass, kApart}, {}, 0.8999F), "");
}

TEST(Audit, FindsEachKindOfFault) {
  EXPECT_THAT(audit({}), HasSubstr("is missing"));
  EXPECT_THAT(audit({kBest, kApart}),
              HasSubstr("class 1 at [0, 0, 10, 10] with score 0.7 is missing"));
  EXPECT_THAT(audit({kOverlapping, kOtherClass, kApart}), HasSubstr("score 0.9 is missing"));
  EXPECT_THAT(audit({kBest, kOverlapping, kOtherClass, kApart}), HasSubstr("should be suppressed"));
  EXPECT_THAT(audit({kOtherClass, kBest, kApart}), HasSubstr("out of order"));
  EXPECT_THAT(audit({kBest, kOtherClass}, {.topK = 2}), HasSubstr("not among the best"));
  const Row centres = {{5, 5, 10, 10}, 0.9F, 0};
  const Row withoutObjectness = {kApart.box, 0.75F, 0};
  const Row secondLabel = {kBest.box, 0.5F, 1};
  for (const Row& wrong : {centres, withoutObjectness, secondLabel}) {
    EXPECT_THAT(audit({wrong}), HasSubstr("is no candidate"));
  }
}

}  // namespace
}  // namespace graft::test
