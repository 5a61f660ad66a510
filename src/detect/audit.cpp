#include "detect/audit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace graft::detect {
namespace {

using Corners = std::array<float, 4>;

struct Candidate {
  Row row;
  bool certain;  // it is a candidate however the roundings fall
  bool reported = false;
};

// The largest difference of a coordinate, as a fraction of the box's largest coordinate.
float gapBetween(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return INFINITY;
  float difference = 0;
  float scale = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) && !std::isfinite(b[i])) continue;
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) return INFINITY;
    difference = std::max(difference, std::abs(a[i] - b[i]));
    scale = std::max(scale, std::abs(a[i]));
  }
  return difference / scale;
}

std::string describeRow(const Row& row) {
  return fmt::format("class {} at [{:.5g}] with score {:.5g}", row.label, fmt::join(row.box, ", "),
                     row.score);
}

class Audit {
 public:
  Audit(const NmsPlan& plan, bool rotated, float tolerance)
      : plan_(plan), rotated_(rotated), tolerance_(tolerance) {}

  void collect(std::span<const float> values, std::span<const float> grid, const Head& head) {
    const int64_t boxes = std::ssize(values) / head.channels();
    for (int64_t box = 0; box < boxes; ++box) {
      const auto at = [&](int64_t c) {
        return values[head.channelsFirst ? c * boxes + box : box * head.channels() + c];
      };
      const float objectness = head.kind->objectness ? at(4) : 1;
      if (head.kind->objectness && !mayExceed(objectness, plan_.confidence)) continue;
      float best = -INFINITY;
      for (int64_t c = head.firstClass(); c < head.firstExtra(); ++c) best = std::max(best, at(c));
      if (!mayExceed(best * objectness, plan_.confidence)) continue;

      const Corners corners =
          decode({at(0), at(1), at(2), at(3)}, grid.empty() ? nullptr : &grid[box * 3]);
      std::vector<float> extras;
      for (int64_t c = head.firstExtra(); c < head.channels(); ++c) extras.push_back(at(c));
      const size_t first = candidates_.size();
      for (int64_t label = 0; label < head.classes; ++label) {
        const float score = at(head.firstClass() + label) * objectness;
        if (!mayExceed(score, plan_.confidence) ||
            (!plan_.multiLabel && exceeds(best * objectness, score))) {
          continue;
        }
        candidates_.push_back({{corners, score, label, extras},
                               exceeds(std::min(score, objectness), plan_.confidence)});
      }
      if (plan_.multiLabel || candidates_.size() == first + 1) continue;
      for (size_t i = first; i < candidates_.size(); ++i) candidates_[i].certain = false;
    }
    std::ranges::sort(candidates_, std::greater(), [](const Candidate& c) { return c.row.score; });
  }

  std::optional<std::string> checkReported(std::span<const Row> rows) {
    for (const Row& row : rows) {
      Candidate* source = match(row);
      if (source == nullptr) return describeRow(row) + " is no candidate of the original's head";
      if (&row != rows.data() && row.score > (&row - 1)->score) {
        return describeRow(row) + " is out of order";
      }
      if (plan_.perImage > 0 && std::ssize(candidates_) > plan_.perImage &&
          exceeds(candidates_[plan_.perImage - 1].row.score, row.score) &&
          certainAbove(row.score) >= plan_.perImage) {
        return describeRow(row) + " is not among the best candidates";
      }
      for (const Row& kept : kept_[groupOf(row)]) {
        if (overlapOf(kept, source->row, rotated_) > plan_.iou + iouSlack()) {
          return describeRow(row) + " should be suppressed by " + describeRow(kept);
        }
      }
      source->reported = true;
      kept_[groupOf(row)].push_back(source->row);
    }
    return std::nullopt;
  }

  std::optional<std::string> checkAbsent(std::span<const Row> rows) {
    // At or below these scores, a candidate may have been cut off by a limit.
    float cutoff = std::ssize(rows) >= plan_.maxDetections ? rows.back().score : 0;
    if (plan_.perImage > 0 && std::ssize(candidates_) > plan_.perImage) {
      cutoff = std::max(cutoff, candidates_[plan_.perImage].row.score);
    }
    std::map<int64_t, int64_t> seenInClass;
    std::map<int64_t, float> classCutoff;
    for (const Candidate& candidate : candidates_) {
      if (plan_.perClass == 0) break;
      if (seenInClass[candidate.row.label]++ == plan_.perClass) {
        classCutoff[candidate.row.label] = candidate.row.score;
      }
    }
    for (const Candidate& candidate : candidates_) {
      const Row& row = candidate.row;
      if (!exceeds(row.score, cutoff)) break;
      if (candidate.reported || !candidate.certain || !exceeds(row.score, classCutoff[row.label])) {
        continue;
      }
      const auto suppresses = [&](const Row& kept) {
        return !exceeds(row.score, kept.score) &&
               overlapOf(kept, row, rotated_) > plan_.iou - iouSlack();
      };
      if (std::ranges::none_of(kept_[groupOf(row)], suppresses)) {
        return describeRow(row) + " is missing";
      }
    }
    return std::nullopt;
  }

 private:
  Corners decode(Corners raw, const float* cell) const {
    if (cell != nullptr) {
      raw = {(raw[0] + cell[0]) * cell[2], (raw[1] + cell[1]) * cell[2], std::exp(raw[2]) * cell[2],
             std::exp(raw[3]) * cell[2]};
    }
    if (rotated_) return raw;
    return {raw[0] - raw[2] / 2, raw[1] - raw[3] / 2, raw[0] + raw[2] / 2, raw[1] + raw[3] / 2};
  }

  // Sigmoid's approximations have an absolute error, which shows in scores near 0.
  float slack(float score) const { return tolerance_ * (std::min(std::abs(score), 1e6F) + 1e-3F); }
  bool exceeds(float a, float b) const { return a > b + slack(b); }
  bool mayExceed(float a, float b) const { return a > 0 && a > b - slack(b); }
  float iouSlack() const { return 10 * tolerance_; }
  int64_t groupOf(const Row& row) const { return plan_.agnostic ? 0 : row.label; }

  int64_t certainAbove(float score) const {
    return std::ranges::count_if(
        candidates_, [&](const Candidate& c) { return c.certain && exceeds(c.row.score, score); });
  }

  Candidate* match(const Row& row) {
    Candidate* nearest = nullptr;
    std::pair<float, float> minimum = {tolerance_, INFINITY};
    auto at = std::ranges::partition_point(
        candidates_, [&](const Candidate& c) { return exceeds(c.row.score, row.score); });
    for (; at != candidates_.end() && !exceeds(row.score, at->row.score); ++at) {
      if (at->reported || at->row.label != row.label) continue;
      const std::pair apart(
          std::max(gapBetween(at->row.box, row.box), gapBetween(at->row.extras, row.extras)),
          std::abs(at->row.score - row.score));
      if (apart <= minimum) std::tie(minimum, nearest) = std::pair(apart, &*at);
    }
    return nearest;
  }

  const NmsPlan& plan_;
  bool rotated_;
  float tolerance_;
  std::vector<Candidate> candidates_;
  std::map<int64_t, std::vector<Row>> kept_;
};

}  // namespace

std::optional<std::string> auditRows(std::span<const Row> rows, std::span<const float> values,
                                     std::span<const float> grid, const Head& head,
                                     const NmsPlan& plan, float tolerance) {
  Audit audit(plan, head.isRotated(), tolerance);
  audit.collect(values, grid, head);
  if (auto fault = audit.checkReported(rows)) return fault;
  return audit.checkAbsent(rows);
}

Tensor crowdedHead(const Head& head, int64_t batch, int64_t boxes) {
  constexpr int kCrowds = 12;
  constexpr int64_t kCrowdSize = 16;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): checks must be repeatable
  const auto uniform = [&](float low, float high) {
    return low + (high - low) * 0x1p-24F * static_cast<float>(random() >> 8);
  };
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random()) % limit; };

  const Tensor tensor(ElementType::kFloat, head.shape(batch, boxes));
  for (int64_t image = 0; image < batch; ++image) {
    const auto values = tensor.rows(image, 1).values<float>();
    for (int crowd = 0; crowd < kCrowds; ++crowd) {
      // Grid-coded neighbours overlap because they are neighbouring cells.
      const Corners centre =
          head.kind->gridCoded
              ? Corners{0, 0, uniform(1, 2.5F), uniform(1, 2.5F)}
              : Corners{uniform(50, 400), uniform(50, 400), uniform(30, 150), uniform(30, 150)};
      const float jitter = head.kind->gridCoded ? 0.3F : 14;
      const int64_t first = below(boxes);
      const int64_t label = below(head.classes);
      for (int64_t box = first; box < std::min(first + kCrowdSize, boxes); ++box) {
        const auto at = [&](int64_t c) -> float& {
          return values[head.channelsFirst ? c * boxes + box : box * head.channels() + c];
        };
        for (int64_t c = 0; c < 4; ++c) at(c) = centre[c] + uniform(-jitter, jitter);
        if (head.kind->objectness) at(4) = std::min(1.0F, uniform(0.1F, 1.4F));
        for (int64_t c = head.firstExtra(); c < head.channels(); ++c) at(c) = uniform(-0.7F, 2.3F);
        at(head.firstClass() + below(head.classes)) = uniform(0, 0.6F);
        at(head.firstClass() + label) = std::min(1.0F, uniform(0, 1.1F));
      }
    }
  }
  return tensor.cast(head.type);
}

}  // namespace graft::detect
