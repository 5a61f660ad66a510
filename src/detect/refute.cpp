#include "detect/refute.h"

#include <algorithm>
#include <cmath>

#include "detect/boxes.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

// Float16 and quantisation round a probability by less.
constexpr float kScoreSlack = 0.02F;

// Some channels of one of a head's sources.
struct Channels {
  size_t source;
  /// Counted from the last axis if it is negative.
  int64_t axis;
  int64_t begin;
  int64_t count;
};

// What the sources hold in plain form. Coded boxes may be any number.
struct PlainParts {
  std::vector<Channels> scores;
  std::optional<Channels> logits;
  std::optional<Channels> boxes;
  bool corners = false;
};

PlainParts plainPartsOf(const Head& head) {
  const HeadKind& kind = *head.kind;
  const int64_t axis = head.channelsFirst ? 1 : 2;
  PlainParts parts;
  if (kind.read == readSingle || kind.decode == decodeQueries) {
    parts.scores = {{0, axis, 4, head.firstExtra() - 4}};
    if (!kind.gridCoded) parts.boxes = Channels{0, axis, 0, 4};
    parts.corners = kind.read == readCorners;
  } else if (kind.read == readPair) {
    parts.scores = {{1, axis, 0, head.classes + (kind.background ? 1 : 0)}};
    parts.boxes = Channels{0, -1, 0, 4};
    parts.corners = true;
  } else if (kind.decode == decodeDetr) {
    parts.logits = Channels{0, 2, 0, head.classes};
    parts.boxes = Channels{1, 2, 0, 4};
  } else if (kind.read == readFastestDet) {
    parts.scores = {{0, 1, 0, 1}, {0, 1, 5, head.classes}};
  } else if (kind.decode == decodeNanoDet && !head.logits) {
    for (size_t level = 0; level < (head.sources.size() + 1) / 2; ++level) {
      parts.scores.push_back({level, 2, 0, head.classes});
    }
  }
  return parts;
}

// As float32 [candidates,count].
Tensor rowsOf(const Channels& channels, const Head& head, const runtime::Tensors& values) {
  const std::string& name = head.sources[channels.source];
  const Tensor tensor = values.at(name).cast(ElementType::kFloat);
  const Shape& shape = tensor.shape();
  const int64_t axis = channels.axis + (channels.axis < 0 ? std::ssize(shape) : 0);
  if (axis < 0 || axis >= std::ssize(shape) || shape[axis] < channels.begin + channels.count) {
    throw badInput("'{}' is {}, which is not the layout of a {} head", name, describe(shape),
                   head.kind->name);
  }
  const int64_t step = elementCount(std::span(shape).subspan(axis + 1));
  Tensor rows(ElementType::kFloat, {tensor.size() / shape[axis], channels.count});
  const std::span<const float> from = tensor.values<float>();
  float* to = rows.values<float>().data();
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    const int64_t first = (row / step * shape[axis] + channels.begin) * step + row % step;
    for (int64_t i = 0; i < channels.count; ++i) *to++ = from[first + i * step];
  }
  return rows;
}

std::optional<std::string> refuteScores(std::span<const float> scores) {
  float worst = 0.5F;
  for (const float score : scores) {
    if (std::abs(score - 0.5F) > std::abs(worst - 0.5F)) worst = score;
  }
  if (std::abs(worst - 0.5F) <= 0.5F + kScoreSlack) return std::nullopt;
  return fmt::format("a score of {:.3g}", worst);
}

// Most candidates are not of most classes, so some logit is negative.
std::optional<std::string> refuteLogits(std::span<const float> logits) {
  const auto isScore = [](float x) { return x >= 0 && x <= 1; };
  if (logits.empty() || !std::ranges::all_of(logits, isScore)) return std::nullopt;
  return "scores from 0 to 1, not logits";
}

// A network that regresses distances may turn a few boxes inside out where it sees nothing.
std::optional<std::string> refuteBoxes(std::span<const float> boxes, bool corners) {
  size_t inverted = 0;
  for (size_t at = 0; at < boxes.size(); at += 4) {
    const auto box = boxes.subspan(at, 4);
    inverted += box[2] < (corners ? box[0] : 0) || box[3] < (corners ? box[1] : 0) ? 1 : 0;
  }
  if (2 * inverted <= boxes.size() / 4) return std::nullopt;
  return fmt::format("{} of {} boxes inside out", inverted, boxes.size() / 4);
}

std::optional<std::string> refuteFractions(std::span<const float> boxes) {
  constexpr float kFarOutside = 4;
  const auto far = std::ranges::count_if(boxes, [](float x) { return std::abs(x) > kFarOutside; });
  if (2 * far <= std::ssize(boxes)) return std::nullopt;
  return "boxes in pixels, not from 0 to 1";
}

}  // namespace

std::optional<std::string> refuteHead(const Head& head, const runtime::Tensors& values,
                                      int64_t batch) {
  if (head.isFinal()) {
    for (const Rows& rows : readRows(values, head, batch)) {
      if (auto fault = refuteRows(head, rows)) return fault;
    }
    return std::nullopt;
  }
  const PlainParts parts = plainPartsOf(head);
  for (const Channels& scores : parts.scores) {
    if (auto fault = refuteScores(rowsOf(scores, head, values).values<float>())) return fault;
  }
  if (parts.logits) {
    const Tensor logits = rowsOf(*parts.logits, head, values);
    if (auto fault = refuteLogits(logits.values<float>())) return fault;
  }
  if (!parts.boxes) return std::nullopt;
  const Tensor boxes = rowsOf(*parts.boxes, head, values);
  if (auto fault = refuteBoxes(boxes.values<float>(), parts.corners)) return fault;
  return head.kind->normalised ? refuteFractions(boxes.values<float>()) : std::nullopt;
}

// Rows that score 0 or less are padding, and only the confident ones must have sound boxes.
std::optional<std::string> refuteRows(const Head& head, std::span<const Row> rows) {
  constexpr float kConfident = 0.25F;
  if (head.extras.task == Task::kClassify) return std::nullopt;
  std::vector<float> scores;
  std::vector<float> boxes;
  for (const Row& row : rows) {
    if (row.score > 0) scores.push_back(row.score);
    if (row.score > kConfident) boxes.insert(boxes.end(), row.box.begin(), row.box.end());
  }
  if (auto fault = refuteScores(scores)) return fault;
  return refuteBoxes(boxes, /*corners=*/!head.isRotated());
}

bool hasTinyBoxes(const Head& head, const runtime::Tensors& values) {
  if (head.isFinal() || head.kind->normalised) return false;
  const std::optional<Channels> boxes = plainPartsOf(head).boxes;
  return boxes && lookAt(rowsOf(*boxes, head, values)).normalised;
}

}  // namespace graft::detect
