#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numbers>
#include <set>

#include "helpers/properties.h"
#include "ocr/ctc.h"
#include "ocr/line_batches.h"
#include "ocr/line_detector.h"
#include "ocr/page_layout.h"
#include "ocr/regions.h"

namespace graft::ocr {
namespace {

using test::pick;

std::vector<int64_t> someWidths() {
  std::vector<int64_t> widths(pick<size_t>(1, 80));
  for (int64_t& width : widths) width = pick<int64_t>(1, pick<int>(0, 9) == 0 ? 9000 : 900);
  return widths;
}

void assertAllColumnsAreRead(std::span<const int64_t> widths, const InputLimits& limits) {
  std::vector<std::map<int64_t, int64_t>> pieces(widths.size());
  for (const LineBatch& batch : batchLines(widths, limits)) {
    RC_ASSERT(batch.count >= std::ssize(batch.pieces));
    RC_ASSERT(batch.count == limits.batch.nearest(batch.count));
    RC_ASSERT(batch.width == limits.width.nearest(batch.width));
    for (const LinePiece& piece : batch.pieces) {
      RC_ASSERT(piece.width <= batch.width);
      RC_ASSERT(pieces[piece.line].emplace(piece.offset, piece.width).second);
    }
  }
  for (size_t line = 0; line < widths.size(); ++line) {
    int64_t end = 0;
    for (const auto& [offset, width] : pieces[line]) {
      RC_ASSERT((offset == 0 || offset < end));
      end = offset + width;
    }
    RC_ASSERT(end == widths[line]);
  }
}

RC_GTEST_PROP(LineBatches, HoldEveryColumn, ()) {
  const std::vector<int64_t> widths = someWidths();
  assertAllColumnsAreRead(widths, {});
  assertAllColumnsAreRead(widths, {.wantsFewShapes = true});
  assertAllColumnsAreRead(widths, {.batch = {3, 3}, .width = {320, 320}});
}

RC_GTEST_PROP(LineBatches, HaveLittlePaddingOnACpu, ()) {
  for (const LineBatch& batch : batchLines(someWidths(), {})) {
    RC_ASSERT(batch.count == std::ssize(batch.pieces));
    for (const LinePiece& piece : batch.pieces) {
      RC_ASSERT(batch.width - piece.width < batch.width / 8 + 32);
    }
  }
}

TEST(LineBatches, HaveFewShapesOnAGpu) {
  std::set<std::pair<int64_t, int64_t>> shapes;
  for (int64_t width = 1; width < 9000; width += 7) {
    for (const LineBatch& batch :
         batchLines(std::vector(1 + width % 23, width), {.wantsFewShapes = true})) {
      shapes.emplace(batch.count, batch.width);
    }
  }
  EXPECT_LE(shapes.size(), 8);
}

CtcSteps stepsOf(std::string_view path) {
  CtcSteps steps;
  for (const char c : path) steps.push_back({c == '-' ? 0 : c - 'a' + 1, c == 'a' ? 0.5F : 1});
  return steps;
}

TEST(Ctc, MergesRunsAndDropsBlanks) {
  const std::vector<std::string> characters = {"", "a", "b", " "};
  const Reading reading = decodeCtc(stepsOf("-aa-abbc-bc"), characters);
  EXPECT_EQ(reading.text, "aab b");
  EXPECT_FLOAT_EQ(reading.score, 5.0F / 6);
  EXPECT_EQ(decodeCtc(stepsOf("--c-"), characters).score, 0);
}

TEST(Ctc, ASeamKeepsACharacterThatTwoPiecesSeeAtOtherSteps) {
  for (const auto& [first, second] : {std::pair("a-"
                                                "---b----",
                                                "----b---"
                                                "-a"),
                                      {"a-"
                                       "----b---",
                                       "---b----"
                                       "-a"}}) {
    CtcSteps line = stepsOf(first);
    splice(line, stepsOf(second), 2);
    EXPECT_EQ(decodeCtc(line, std::vector<std::string>{"", "a", "b"}).text, "aba");
  }
}

RC_GTEST_PROP(Regions, AreTheRectanglesThatWerePainted, ()) {
  constexpr int kSide = 100;
  const RotatedBox box = {50, 50, static_cast<float>(pick(40, 70)), static_cast<float>(pick(8, 20)),
                          static_cast<float>(pick(0, 314)) / 100};
  std::vector<float> map(size_t{kSide} * kSide);
  for (int y = 0; y < kSide; ++y) {
    for (int x = 0; x < kSide; ++x) {
      const float dx = static_cast<float>(x) + 0.5F - box.x;
      const float dy = static_cast<float>(y) + 0.5F - box.y;
      const bool inside =
          std::abs(dx * std::cos(box.angle) + dy * std::sin(box.angle)) < box.width / 2 &&
          std::abs(dy * std::cos(box.angle) - dx * std::sin(box.angle)) < box.height / 2;
      const bool faint = x < 8 && y < 8;
      const bool thin = y == kSide - 1;
      map[y * kSide + x] = inside || thin ? 0.9F : 0.4F * static_cast<float>(faint);
    }
  }
  const auto found = findRegions({map.data(), kSide, kSide, kSide}, {}, {200, 200});
  RC_ASSERT(found.size() == 1U);
  const float growth = 1.6F * box.width * box.height / (box.width + box.height);
  RC_ASSERT(std::hypot(found[0].x - 100, found[0].y - 100) < 2);
  RC_ASSERT(std::abs(found[0].width / 2 - box.width - growth) < 4);
  RC_ASSERT(std::abs(found[0].height / 2 - box.height - growth) < 4);
  RC_ASSERT(std::abs(std::sin(found[0].angle - box.angle)) < 0.05F);
}

RC_GTEST_PROP(ReadingOrder, FollowsAPageAtAnyAngle, ()) {
  const float angle = static_cast<float>(pick(-70, 230)) / 100;
  std::vector<RotatedBox> boxes;
  for (int i = 11; i >= 0; --i) {
    const auto u = static_cast<float>(i % 3 * 200);
    const int row = i / 3;
    const auto v = static_cast<float>(row * 30 + pick(-3, 3));
    const float flip = std::numbers::pi_v<float> * static_cast<float>(pick(0, 1));
    boxes.push_back({u * std::cos(angle) - v * std::sin(angle),
                     u * std::sin(angle) + v * std::cos(angle), i == 4 ? 12.0F : 150, 20,
                     angle + flip});
  }
  const float page = alignLines(boxes);
  for (const RotatedBox& box : boxes) RC_ASSERT(std::cos(box.angle - angle) > 0.99F);
  RC_ASSERT(readingOrder(boxes, page) ==
            (std::vector<size_t>{11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0}));
}

RC_GTEST_PROP(SearchSize, IsBoundedForAnyPicture, ()) {
  const image::Size size =
      searchSize({pick<int64_t>(1, 1 << pick(1, 16)), pick<int64_t>(1, 1 << pick(1, 16))}, 2000);
  RC_ASSERT(size.height % 32 + size.width % 32 == 0);
  RC_ASSERT(std::min(size.height, size.width) > 0);
  RC_ASSERT(size.height * size.width <= int64_t{2048} * 2048);
}

}  // namespace
}  // namespace graft::ocr
