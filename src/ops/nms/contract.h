// Checks and tensor layouts that the NMS ops share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "graft/op.h"
#include "ops/common/contract.h"
#include "ops/nms/gpu.h"
#include "ops/nms/scan.h"
#include "ops/nms/suppress.h"

namespace graft::ops::nms {

/// The most output rows per image that a node may ask for.
inline constexpr int64_t kMaxRows = int64_t{1} << 20;

inline int64_t checkedRows(const char* name, int64_t rows) {
  return checkedRange(name, rows, 1, kMaxRows);
}

inline float checkedThreshold(const char* name, float threshold) {
  if (!(threshold >= 0)) {
    op::fail("the attribute '", name, "' is ", threshold, "; expected 0 or more");
  }
  return threshold;
}

inline float checkedScore(const char* name, float threshold) {
  if (std::isnan(threshold)) op::fail("the attribute '", name, "' is NaN");
  return threshold;
}

template <class T>
RotatedBox rotatedAt(const T* five) {
  const auto at = [&](int i) { return static_cast<float>(five[i]); };
  return {at(0), at(1), at(2), at(3), at(4)};
}

/// The candidates of one class: those that score above `threshold`, or without one, all but NaN.
inline Candidates candidatesOf(const float* scores, int64_t count, std::optional<float> threshold) {
  Candidates found(count, 1, TieOrder::kBoxFirst);
  if (threshold) {
    collectAllClasses<float>({scores, count, 1, 1, count}, *threshold, -1, found);
    return found;
  }
  found.reserveMore(static_cast<size_t>(count));
  for (int64_t box = 0; box < count; ++box) {
    if (!std::isnan(scores[box])) found.add(scores[box], box, 0);
  }
  return found;
}

/// The same for a GPU, in each class of `scores` [B,C,N], with `boxes` [B,N,width].
inline Search searchInEachClass(gpu::Array boxes, gpu::Array scores, const op::Shape& shape,
                                int64_t width, std::optional<float> threshold, const Rules& rules) {
  const int64_t count = shape[2];
  return {.lists = count == 0 || shape[1] == 0 ? 0 : shape[0] * shape[1],
          .scores = {.data = scores,
                     .listStride = count,
                     .boxes = count,
                     .threshold = threshold.value_or(0),
                     .unfiltered = !threshold},
          .boxes = {.data = boxes,
                    .listsPerImage = shape[1],
                    .imageStride = count * width,
                    .boxStride = width},
          .overlap = width == 4 ? Overlap::kUpright : Overlap::kRectangles,
          .rules = rules};
}

template <class T>
Box widen(const T* four) {
  return {static_cast<float>(four[0]), static_cast<float>(four[1]), static_cast<float>(four[2]),
          static_cast<float>(four[3])};
}

/// The inputs of a TensorRT plugin: "scores" [B,N,C] or [B,N,C,1], and "boxes" [B,N,4], [B,N,1,4]
/// or, with a box per class, [B,N,C,4]. An angle makes a box kWidth = 5 numbers.
template <class T, int64_t kWidth = 4>
class PluginInputs {
 public:
  explicit PluginInputs(const op::Call& call)
      : boxes_(call.input<T>("boxes")), scores_(call.input<T>("scores")) {
    if (scores_.rank() != 3 && (scores_.rank() != 4 || scores_.dim(3) != 1)) {
      op::fail("the input 'scores' has the shape ", scores_.shape(),
               "; expected [batch,boxes,classes] or [batch,boxes,classes,1]");
    }
    const op::Shape shared = {batch(), count(), kWidth};
    const op::Shape perClass = {batch(), count(), classes(), kWidth};
    if (boxes_.shape() != shared && boxes_.shape() != perClass &&
        boxes_.shape() != op::Shape{batch(), count(), 1, kWidth}) {
      op::fail("the input 'boxes' has the shape ", boxes_.shape(), "; with scores ",
               scores_.shape(), " expected ", shared, " or ", perClass);
    }
    boxesPerRow_ = boxes_.rank() == 4 ? boxes_.dim(2) : 1;
  }

  int64_t batch() const { return scores_.dim(0); }
  int64_t count() const { return scores_.dim(1); }
  int64_t classes() const { return scores_.dim(2); }
  int64_t boxesPerRow() const { return boxesPerRow_; }

  Candidates candidates(int64_t image, float threshold, int64_t background, TieOrder order) const {
    Candidates found(count(), classes(), order);
    const ScoreMatrix<T> scores{.data = scores_.data() + image * count() * classes(),
                                .boxes = count(),
                                .classes = classes(),
                                .boxStride = classes(),
                                .classStride = 1};
    collectAllClasses(scores, threshold, background, found);
    return found;
  }

  /// The same for a GPU, in all images.
  Search search(float threshold, int64_t background, TieOrder order, const Rules& rules) const {
    return {.lists = batch(),
            .scores = {.data = scores_.data(),
                       .listStride = count() * classes(),
                       .boxes = count(),
                       .classes = classes(),
                       .boxStride = classes(),
                       .threshold = threshold,
                       .background = background,
                       .order = order},
            .boxes = {.data = boxes_.data(),
                      .imageStride = count() * boxesPerRow_ * kWidth,
                      .boxStride = boxesPerRow_ * kWidth,
                      .labelStride = boxesPerRow_ == 1 ? 0 : kWidth},
            .overlap = kWidth == 4 ? Overlap::kUpright : Overlap::kRectangles,
            .rules = rules};
  }

  /// The numbers of a candidate's box, as they stand in the input.
  const T* numbers(int64_t image, const Candidate& candidate) const {
    const int64_t row = (image * count() + candidate.box) * boxesPerRow_;
    return boxes_.data() + (row + (boxesPerRow_ == 1 ? 0 : candidate.label)) * kWidth;
  }
  Box box(int64_t image, const Candidate& candidate) const {
    return widen(numbers(image, candidate));
  }

 private:
  op::Tensor<const T> boxes_;
  op::Tensor<const T> scores_;
  int64_t boxesPerRow_ = 1;
};

/// The outputs of a TensorRT plugin: a count, and boxes, scores and classes padded to `rows`.
template <class T, class Label, int64_t kWidth = 4>
class PluginOutputs {
 public:
  PluginOutputs(op::Call& call, const op::Shape& countShape, int64_t rows, Label noLabel)
      : counts_(call.output<int32_t>("num_detections", countShape).data()),
        boxes_(call.output<T>("detection_boxes", {countShape[0], rows, kWidth}).data()),
        scores_(call.output<T>("detection_scores", {countShape[0], rows}).data()),
        labels_(call.output<Label>("detection_classes", {countShape[0], rows}).data()),
        rows_(rows),
        noLabel_(noLabel) {}

  void write(int64_t image, std::span<const Detection> detections) const {
    counts_[image] = static_cast<int32_t>(detections.size());
    int64_t row = image * rows_;
    for (const Detection& detection : detections) {
      const Box& box = detection.corners;
      std::ranges::copy(std::array{T(box.x1), T(box.y1), T(box.x2), T(box.y2)},
                        boxes_ + row * kWidth);
      scores_[row] = T(detection.score);
      labels_[row++] = static_cast<Label>(detection.label);
    }
    const int64_t padding = rows_ - std::ssize(detections);
    std::fill_n(boxes_ + row * kWidth, padding * kWidth, T(0));
    std::fill_n(scores_ + row, padding, T(0));
    std::fill_n(labels_ + row, padding, noLabel_);
  }

  PaddedJob job(const Search& search) const {
    return {.search = search,
            .counts = counts_,
            .boxes = {boxes_, kWidth},
            .scores = {scores_, 1},
            .labels = {labels_, 1, static_cast<int64_t>(static_cast<float>(noLabel_))},
            .extras = {4, 4, kWidth - 4}};
  }

  T& angle(int64_t image, int64_t row) const { return boxes_[(image * rows_ + row) * kWidth + 4]; }

 private:
  int32_t* counts_;
  T* boxes_;
  T* scores_;
  Label* labels_;
  int64_t rows_;
  Label noLabel_;
};

template <class T, class Label>
op::Signature pluginSignature(const char* count = "[B,1]", const std::string& width = "4") {
  return {
      {op::port<T>("boxes", "[B,N," + width + "] or [B,N,1 or C," + width + "]"),
       op::port<T>("scores", "[B,N,C]")},
      {op::port<int32_t>("num_detections", count),
       op::port<T>("detection_boxes", "[B,K," + width + "]"),
       op::port<T>("detection_scores", "[B,K]"), op::port<Label>("detection_classes", "[B,K]")}};
}

}  // namespace graft::ops::nms
