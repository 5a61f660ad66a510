// The scans, the ranking and the suppression together, against NMS written the plainest way.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <tuple>

#include "helpers/properties.h"
#include "ops/nms/scan.h"
#include "ops/nms/suppress.h"

namespace graft::test {
namespace {

using namespace ops::nms;

using Found = std::vector<std::tuple<float, int32_t, int32_t>>;  // score, box, label

struct Problem {
  int64_t classes = 1;
  std::vector<Box> boxes;
  std::vector<float> scores;      // [boxes, classes]; each is exact as a half
  std::vector<float> objectness;  // may be empty
  float threshold = 0;
  bool bestOnly = false;
  int64_t background = -1;
  TieOrder order = TieOrder::kBoxFirst;
  Rules rules;
};

Found plainCandidates(const Problem& p) {
  Found found;
  for (int32_t box = 0; box < std::ssize(p.boxes); ++box) {
    const float* row = &p.scores[box * p.classes];
    if (!p.objectness.empty() && !(p.objectness[box] > p.threshold)) continue;
    int32_t best = -1;
    for (int32_t c = 0; c < p.classes; ++c) {
      if (!std::isnan(row[c]) && (best < 0 || row[c] > row[best])) best = c;
    }
    for (int32_t c = 0; c < p.classes; ++c) {
      const float score = p.objectness.empty() ? row[c] : row[c] * p.objectness[box];
      if (score > p.threshold && (p.bestOnly ? c == best : c != p.background)) {
        found.emplace_back(score, box, c);
      }
    }
  }
  std::ranges::sort(found, {}, [&](const auto& candidate) {
    const auto [score, box, label] = candidate;
    return p.order == TieOrder::kBoxFirst ? std::tuple(-score, box, label)
                                          : std::tuple(-score, label, box);
  });
  return found;
}

float plainIou(Box a, Box b, const Rules& rules) {
  for (Box* box : {&a, &b}) {
    if (std::isnan(box->x1) || std::isnan(box->y1) || std::isnan(box->x2) || std::isnan(box->y2)) {
      return 0;
    }
    if (box->x1 > box->x2) std::swap(box->x1, box->x2);
    if (box->y1 > box->y2) std::swap(box->y1, box->y2);
  }
  const float width = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
  const float height = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
  if (width < 0 || height < 0) return 0;
  const auto area = [&](const Box& box) {
    return (box.x2 - box.x1 + rules.areaOffset) * (box.y2 - box.y1 + rules.areaOffset);
  };
  const float shared = (width + rules.intersectionOffset) * (height + rules.intersectionOffset);
  const float total = area(a) + area(b) - shared;
  return total > 0 ? shared / total : 0;
}

Found plainNms(const Problem& p) {
  Found candidates = plainCandidates(p);
  candidates.resize(std::min(std::ssize(candidates), p.rules.candidatesPerImage));
  Found kept;
  std::map<int32_t, int64_t> seen;
  for (const auto& [score, box, label] : candidates) {
    if (++seen[label] > p.rules.candidatesPerClass) continue;
    const auto suppresses = [&](const auto& other) {
      return (p.rules.agnostic || std::get<2>(other) == label) &&
             plainIou(p.boxes[std::get<1>(other)], p.boxes[box], p.rules) > p.rules.iouThreshold;
    };
    if (std::ssize(kept) < p.rules.maxDetections && std::ranges::none_of(kept, suppresses)) {
      kept.emplace_back(score, box, label);
    }
  }
  return kept;
}

// The buffer has no spare byte, so AddressSanitizer sees any read past the scores.
template <class T>
Found coreNms(const Problem& p, bool planes, int64_t gap) {
  const int64_t boxes = std::ssize(p.boxes);
  const int64_t first = gap + (p.objectness.empty() ? 0 : 1);
  const int64_t boxStride = planes ? 1 : first + p.classes;
  const int64_t classStride = planes ? boxes : 1;
  std::vector<T> data(boxes * (first + p.classes), T(9.0F));
  for (int64_t box = 0; box < boxes; ++box) {
    if (!p.objectness.empty()) data[box * boxStride + gap * classStride] = T(p.objectness[box]);
    for (int64_t c = 0; c < p.classes; ++c) {
      data[box * boxStride + (first + c) * classStride] = T(p.scores[box * p.classes + c]);
    }
  }
  const ScoreMatrix<T> matrix{
      .data = boxes > 0 ? &data[first * classStride] : nullptr,
      .boxes = boxes,
      .classes = p.classes,
      .boxStride = boxStride,
      .classStride = classStride,
      .objectness = p.objectness.empty() ? nullptr : &data[gap * classStride]};
  Candidates candidates(boxes, p.classes, p.order);
  if (p.bestOnly) {
    collectBestClass(matrix, p.threshold, candidates);
  } else {
    collectAllClasses(matrix, p.threshold, p.background, candidates);
  }
  Found found;
  for (const Detection& d :
       suppress(candidates, [&](const Candidate& c) { return p.boxes[c.box]; }, p.rules)) {
    found.emplace_back(d.score, d.box, d.label);
  }
  return found;
}

struct Flavour {
  int64_t boxes = pick<int64_t>(1, 150);
  int64_t classes = pick<int64_t>(1, 40);
  int scoreLevels = 2048;
  int oddPercent = 0;
  bool equalBoxes = false;
};

Problem randomProblem(const Flavour& flavour) {
  std::mt19937 random(pick(0, 1 << 30));
  const auto below = [&](int limit) { return static_cast<float>(random() % limit); };
  const auto sometimesOdd = [&](float value) {
    const std::array<float, 7> odd = {NAN, -NAN, INFINITY, -INFINITY, -0.0F, -0.5F, 3};
    return below(100) < static_cast<float>(flavour.oddPercent) ? odd[random() % odd.size()] : value;
  };
  const auto score = [&] {
    return sometimesOdd(below(flavour.scoreLevels + 1) / static_cast<float>(flavour.scoreLevels));
  };

  Problem p{.classes = flavour.classes,
            .threshold = static_cast<float>(pick(0, 20)) / 20,
            .bestOnly = pick(0, 1) == 1};
  const bool objectness = pick(0, 1) == 1;
  for (int64_t i = 0; i < flavour.boxes; ++i) {
    // Whole coordinates make touching, inverted, empty and exactly-at-threshold boxes common.
    const auto at = [&] { return sometimesOdd(below(12)); };
    p.boxes.push_back(flavour.equalBoxes ? Box{1, 2, 5, 7} : Box{at(), at(), at(), at()});
    for (int64_t c = 0; c < p.classes; ++c) p.scores.push_back(score());
    if (objectness) p.objectness.push_back(score());
  }
  if (!objectness && pick(0, 5) == 0) p.threshold = -1;
  p.background = pick<int64_t>(-1, 2);
  p.order = pick(0, 1) == 0 ? TieOrder::kBoxFirst : TieOrder::kClassFirst;
  const auto limit = [] { return pick(0, 1) == 0 ? kUnlimited : pick<int64_t>(1, 200); };
  const int convention = pick(0, 2);
  p.rules = {.iouThreshold = static_cast<float>(pick(0, 8)) / 8,
             .agnostic = pick(0, 1) == 1,
             .areaOffset = convention > 0 ? 1.0F : 0,
             .intersectionOffset = convention > 1 ? 1.0F : 0,
             .candidatesPerImage = limit(),
             .candidatesPerClass = limit(),
             .maxDetections = pick<int64_t>(1, 400)};
  return p;
}

void holdAgainstPlainNms(const Problem& problem) {
  const Found expected = plainNms(problem);
  const int64_t gap = pick(0, 1) == 0 ? 0 : 4;
  onEveryTarget([&] {
    for (const bool planes : {false, true}) {
      RC_ASSERT(coreNms<float>(problem, planes, gap) == expected);
      RC_ASSERT(coreNms<Half>(problem, planes, gap) == expected);
    }
  });
}

RC_GTEST_PROP(NmsCore, RandomScenes, ()) { holdAgainstPlainNms(randomProblem({})); }

RC_GTEST_PROP(NmsCore, Ties, ()) {
  holdAgainstPlainNms(randomProblem({.scoreLevels = 1 << pick(0, 2)}));
}

RC_GTEST_PROP(NmsCore, NanInfinityAndNegativeNumbers, ()) {
  holdAgainstPlainNms(randomProblem({.oddPercent = pick(1, 100)}));
}

RC_GTEST_PROP(NmsCore, NoBoxes, ()) { holdAgainstPlainNms(randomProblem({.boxes = 0})); }

RC_GTEST_PROP(NmsCore, AllBoxesEqual, ()) {
  holdAgainstPlainNms(randomProblem({.scoreLevels = 1 << pick(0, 8), .equalBoxes = true}));
}

RC_GTEST_PROP(NmsCore, MoreClassesThanBoxes, ()) {
  holdAgainstPlainNms(
      randomProblem({.boxes = pick<int64_t>(1, 5), .classes = pick<int64_t>(6, 700)}));
}

TEST(NmsCore, MoreBoxesThanOneTile) {
  rc::detail::TestParams few = rc::detail::configuration().testParams;
  few.maxSuccess = 8;
  const auto property = [] {
    holdAgainstPlainNms(
        randomProblem({.boxes = pick<int64_t>(16380, 34000), .classes = pick<int64_t>(1, 6)}));
  };
  EXPECT_TRUE(rc::detail::checkProperty(rc::detail::toProperty(property), {}, few)
                  .is<rc::detail::SuccessResult>());
}

RC_GTEST_PROP(Candidates, ComeOutSortedWhateverTheirScores, ()) {
  std::mt19937 random(pick(0, 1 << 30));
  const int32_t count = pick(0, 5000);
  const uint32_t varyingBits = UINT32_MAX >> pick(0, 31);
  Candidates candidates(count, 1, TieOrder::kBoxFirst);
  candidates.reserveMore(count);
  std::vector<std::pair<float, int32_t>> expected;
  for (int32_t box = count - 1; box >= 0; --box) {
    const auto score =
        std::bit_cast<float>(static_cast<uint32_t>(0x3F000000U ^ (random() & varyingBits)));
    if (std::isnan(score)) continue;
    candidates.add(score, box, 0);
    expected.emplace_back(-score, box);
  }
  std::ranges::sort(expected);
  std::vector<std::pair<float, int32_t>> found;
  std::array<Candidate, Candidates::kChunk> chunk{};
  while (const size_t size = candidates.next(chunk)) {
    for (size_t i = 0; i < size; ++i) found.emplace_back(-chunk[i].score, chunk[i].box);
  }
  RC_ASSERT(found == expected);
}

TEST(Candidates, RefuseMoreScoresThanAKeyCanNumber) {
  EXPECT_NO_THROW(Candidates(1 << 20, 1 << 11, TieOrder::kBoxFirst));
  EXPECT_THROW(Candidates(1 << 20, (1 << 11) + 1, TieOrder::kBoxFirst), std::invalid_argument);
}

}  // namespace
}  // namespace graft::test
