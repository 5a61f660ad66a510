#include "ocr/reader.h"

#include <numbers>
#include <numeric>

#include "image/draw.h"
#include "image/rectangles.h"
#include "ocr/page_layout.h"

namespace graft::ocr {
namespace {

// A reading that scores this well is not upside down.
constexpr float kSureReading = 0.93F;

class Page {
 public:
  Page(const Reader& reader, ImageView picture, std::vector<RotatedBox> boxes, Cores cores)
      : reader_(reader),
        picture_(picture),
        boxes_(std::move(boxes)),
        cores_(cores),
        angle_(alignLines(boxes_)),
        readings_(boxes_.size(), {"", 1}) {}

  std::vector<TextLine> read() {
    if (reader_.recogniser != nullptr && !boxes_.empty()) recognise();
    std::vector<TextLine> lines;
    for (const size_t i : readingOrder(boxes_, angle_)) {
      auto& [text, score] = readings_[i];
      if (reader_.recogniser != nullptr && (text.empty() || score < reader_.confidence)) continue;
      lines.push_back(
          {polygonOf(boxes_[i], {picture_.height, picture_.width}), std::move(text), score});
    }
    return lines;
  }

 private:
  // A classifier only says which lines to try both ways; the recogniser's score decides.
  void recognise() {
    std::vector<float> chances(boxes_.size());
    if (reader_.classifier != nullptr) {
      chances = reader_.classifier->upsideDown(picture_, boxes_, cores_);
    }
    if (meanOver(passes::indicesFrom(0, boxes_.size()), [&](size_t i) { return chances[i]; }) >
        0.5F) {
      turnPage();
      for (float& chance : chances) chance = 1 - chance;
    }
    readings_ = reader_.recogniser->read(picture_, boxes_, cores_);
    if (readsBetterTurned()) {
      turnPage();
      readings_ = reader_.recogniser->read(picture_, boxes_, cores_);
      for (float& chance : chances) chance = reader_.classifier == nullptr ? 0 : 1 - chance;
    }
    std::vector<size_t> doubtful;
    for (size_t i = 0; i < boxes_.size(); ++i) {
      const bool crossesPage = std::abs(std::sin(boxes_[i].angle - angle_)) > 0.5F;
      if ((chances[i] > 0.5F || crossesPage) && readings_[i].score < kSureReading &&
          boxes_[i].width > 2 * boxes_[i].height) {
        doubtful.push_back(i);
      }
    }
    for (auto& [i, reading] : readTurned(doubtful)) {
      if (reading.score <= readings_[i].score) continue;
      readings_[i] = std::move(reading);
      boxes_[i] = image::turned(boxes_[i], 2);
    }
  }

  // Judged by the longest lines.
  bool readsBetterTurned() const {
    constexpr size_t kLines = 4;
    std::vector<size_t> longest = passes::indicesFrom(0, boxes_.size());
    std::ranges::stable_sort(longest, std::greater(),
                             [&](size_t i) { return boxes_[i].width / boxes_[i].height; });
    longest.resize(std::min(longest.size(), kLines));
    const float upright = meanOver(longest, [&](size_t i) { return readings_[i].score; });
    if (upright >= kSureReading) return false;
    const std::map<size_t, Reading> others = readTurned(longest);
    const float turned = meanOver(longest, [&](size_t i) { return others.at(i).score; });
    return turned > std::max(upright + 0.05F, reader_.confidence);
  }

  // By their lengths.
  template <class Value>
  float meanOver(std::span<const size_t> lines, const Value& value) const {
    float sum = 0;
    float length = 0;
    for (const size_t i : lines) {
      sum += boxes_[i].width * value(i);
      length += boxes_[i].width;
    }
    return length > 0 ? sum / length : 0;
  }

  std::map<size_t, Reading> readTurned(std::span<const size_t> lines) const {
    std::vector<RotatedBox> turned;
    turned.reserve(lines.size());
    for (const size_t i : lines) turned.push_back(image::turned(boxes_[i], 2));
    std::map<size_t, Reading> readings;
    for (size_t i = 0; Reading& reading : reader_.recogniser->read(picture_, turned, cores_)) {
      readings[lines[i++]] = std::move(reading);
    }
    return readings;
  }

  void turnPage() {
    angle_ += std::numbers::pi_v<float>;
    for (RotatedBox& box : boxes_) box = image::turned(box, 2);
  }

  const Reader& reader_;
  ImageView picture_;
  std::vector<RotatedBox> boxes_;
  Cores cores_;
  float angle_;
  std::vector<Reading> readings_;
};

}  // namespace

std::vector<TextLine> Reader::read(ImageView picture, Cores cores) const {
  image::requirePicture(picture);
  return read(picture, detector->find(picture, cores), cores);
}

std::vector<TextLine> Reader::read(ImageView picture, std::vector<RotatedBox> boxes,
                                   Cores cores) const {
  return Page(*this, picture, std::move(boxes), cores).read();
}

decltype(TextLine::polygon) polygonOf(const RotatedBox& box, image::Size picture) {
  decltype(TextLine::polygon) polygon{};
  for (size_t i = 0; const image::Point& corner : image::cornersOf(box)) {
    polygon[i++] = {std::clamp(corner.x, 0.0F, static_cast<float>(picture.width)),
                    std::clamp(corner.y, 0.0F, static_cast<float>(picture.height))};
  }
  return polygon;
}

}  // namespace graft::ocr
