#include "predict/class_map.h"

#include <cmath>

#include "image/mask_runs.h"

namespace graft::predict {
namespace {

// The two cells around a pixel along one axis.
struct CellTap {
  int64_t before, after;
  float share;

  int64_t nearest() const { return share < 0.5F ? before : after; }
};

std::vector<CellTap> cellTaps(int pixels, int offset, float scale, int input, int64_t cells) {
  const double perPixel = static_cast<double>(cells) / input;
  std::vector<CellTap> taps;
  taps.reserve(pixels);
  for (int pixel = 0; pixel < pixels; ++pixel) {
    const double place = std::clamp(((pixel + 0.5) * scale + offset) * perPixel - 0.5, 0.0,
                                    static_cast<double>(cells - 1));
    const auto cell = static_cast<int64_t>(place);
    taps.push_back(
        {cell, std::min(cell + 1, cells - 1), static_cast<float>(place - std::floor(place))});
  }
  return taps;
}

// The pixels of one class, as they come down each column.
struct ClassPixels {
  void add(int x, int y, uint32_t place, float probability) {
    if (runs.empty() || runs.back()[1] != place) runs.push_back({place, place});
    ++runs.back()[1];
    low = {std::min(low[0], x), std::min(low[1], y)};
    high = {std::max(high[0], x + 1), std::max(high[1], y + 1)};
    sum += probability;
    ++count;
  }

  std::vector<image::MaskRun> runs;
  std::array<int, 2> low = {INT32_MAX, INT32_MAX};
  std::array<int, 2> high = {0, 0};
  double sum = 0;
  double count = 0;
};

class ClassMap {
 public:
  ClassMap(const Tensor& map, const detect::Head& head, const image::Frame& frame)
      : head_(head),
        frame_(frame),
        hasLabels_(!isFloating(map.type())),
        values_(map.cast(ElementType::kFloat)) {
    Shape shape = map.shape();
    if (shape.size() == 3) shape.insert(shape.begin() + (head.channelsFirst ? 1 : 3), 1);
    if (shape.size() != 4 || map.size() == 0) {
      throw badInput("the map '{}' has the shape {}", head.sources[0], describe(map.shape()));
    }
    const size_t first = head.channelsFirst ? 2 : 1;
    rows_ = shape[first];
    columns_ = shape[first + 1];
    channels_ = shape[head.channelsFirst ? 1 : 3];
    column_.resize(rows_ * channels_);
    if (isMatte()) alpha_.resize(static_cast<size_t>(frame.width) * frame.height);
  }

  std::vector<Detection> decode() {
    const image::Placement& at = frame_.placement;
    const auto xs = cellTaps(frame_.width, at.left, at.scaleX, frame_.inputWidth, columns_);
    const auto ys = cellTaps(frame_.height, at.top, at.scaleY, frame_.inputHeight, rows_);
    std::map<int, ClassPixels> classes;
    auto current = classes.end();
    uint32_t place = 0;
    for (int x = 0; x < frame_.width; ++x) {
      resampleColumn(xs[x]);
      for (int y = 0; y < frame_.height; ++y) {
        const auto [label, probability] = classify(x, y, ys[y]);
        if (current == classes.end() || current->first != label) {
          current = classes.try_emplace(label).first;
        }
        current->second.add(x, y, place++, probability);
      }
    }
    std::vector<Detection> found;
    found.reserve(classes.size());
    for (auto& [label, own] : classes) {
      found.push_back({.box = {static_cast<float>(own.low[0]), static_cast<float>(own.low[1]),
                               static_cast<float>(own.high[0]), static_cast<float>(own.high[1])},
                       .score = static_cast<float>(own.sum / own.count),
                       .classId = label,
                       .mask = image::maskFrom(std::move(own.runs), frame_.width, frame_.height)});
    }
    if (found.back().classId == 1) found.back().alpha = std::move(alpha_);
    return found;
  }

 private:
  bool isMatte() const { return channels_ == 1 && !hasLabels_; }

  // For logits, it also finds what softmax divides by in each row.
  void resampleColumn(const CellTap& x) {
    const float* values = values_.values<float>().data();
    const int64_t pixelStep = head_.channelsFirst ? 1 : channels_;
    const int64_t channelStep = head_.channelsFirst ? rows_ * columns_ : 1;
    logTotals_.assign(rows_, NAN);
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t y = 0; y < rows_; ++y) {
        const float* row = values + c * channelStep + y * columns_ * pixelStep;
        const float left = row[(hasLabels_ ? x.nearest() : x.before) * pixelStep];
        column_[y * channels_ + c] =
            hasLabels_ ? left : left + (row[x.after * pixelStep] - left) * x.share;
      }
    }
  }

  // The probability is that in the nearest row, which spares a softmax for each pixel.
  float probabilityOf(int64_t label, int64_t row) {
    const std::span<const float> scores(&column_[row * channels_], channels_);
    if (!head_.logits) return scores[label];
    if (std::isnan(logTotals_[row])) {
      const float largest = std::ranges::max(scores);
      float total = 0;
      for (const float score : scores) {
        total += score < largest - 16 ? 0 : std::exp(score - largest);
      }
      logTotals_[row] = largest + std::log(total);
    }
    return std::exp(scores[label] - logTotals_[row]);
  }

  std::pair<int, float> classify(int x, int y, const CellTap& tap) {
    if (hasLabels_) return {static_cast<int>(std::clamp(column_[tap.nearest()], 0.0F, 1e9F)), 1};
    const float* above = &column_[tap.before * channels_];
    const float* below = &column_[tap.after * channels_];
    const auto scoreOf = [&](int64_t c) { return above[c] + (below[c] - above[c]) * tap.share; };
    float best = scoreOf(0);
    if (isMatte()) {
      best = head_.logits ? 1 / (1 + std::exp(-best)) : best;
      best = best > 0 ? std::min(best, 1.0F) : 0;
      alpha_[static_cast<size_t>(y) * frame_.width + x] =
          static_cast<uint8_t>(std::lrint(255 * best));
      return best > 0.5F ? std::pair(1, best) : std::pair(0, 1 - best);
    }
    int label = 0;
    for (int c = 1; c < channels_; ++c) {
      if (const float score = scoreOf(c); score > best) std::tie(label, best) = std::pair(c, score);
    }
    return {label, probabilityOf(label, tap.nearest())};
  }

  const detect::Head& head_;
  const image::Frame& frame_;
  bool hasLabels_;
  Tensor values_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t channels_ = 0;
  std::vector<float> column_;  // [rows, channels]
  std::vector<float> logTotals_;
  std::vector<uint8_t> alpha_;
};

}  // namespace

std::vector<Detection> decodeClassMap(const Tensor& map, const detect::Head& head,
                                      const image::Frame& frame) {
  return ClassMap(map, head, frame).decode();
}

}  // namespace graft::predict
