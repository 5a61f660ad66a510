#include "eval/text/scoring.h"

#include "image/codecs.h"
#include "support/quantile.h"
#include "support/stopwatch.h"
#include "support/worker_pool.h"

namespace graft::eval {
namespace {

void requireLabelsInside(const TextPicture& picture, const image::Image& pixels) {
  const auto isInside = [&](const image::Corner& p) {
    return p[0] < pixels.width() && p[1] < pixels.height();
  };
  for (const TextLabel& label : picture.labels) {
    if (label.polygon.empty() || std::ranges::any_of(label.polygon, isInside)) continue;
    throw badInput("{}: the box lies outside {}, which is {}x{} pixels", label.place,
                   picture.file.string(), pixels.width(), pixels.height());
  }
}

std::vector<TextLine> readLabelledBoxes(const ocr::Reader& reader, const TextPicture& picture,
                                        ImageView pixels) {
  std::vector<RotatedBox> boxes;
  for (const TextLabel& label : picture.labels) {
    if (label.polygon.empty()) {
      const auto width = static_cast<float>(pixels.width);
      const auto height = static_cast<float>(pixels.height);
      const RotatedBox whole = {width / 2, height / 2, width, height, 0};
      ocr::Reading reading = reader.recogniser->read(pixels, {&whole, 1}, ocr::Cores::kOne)[0];
      return {{.text = std::move(reading.text)}};
    }
    if (!label.ignored) boxes.push_back(image::smallestRectangle(label.polygon));
  }
  return reader.read(pixels, std::move(boxes), ocr::Cores::kOne);
}

}  // namespace

std::vector<std::string> textMetricNames(const ocr::Reader& reader) {
  std::vector<std::string> names;
  if (reader.recogniser != nullptr) names = {"word_recall", "word_precision"};
  if (reader.detector != nullptr) names.emplace_back("box_hmean");
  return names;
}

ModelEvaluation scoreText(const TextDataset& dataset, const ocr::Reader& reader,
                          const Workers& workers) {
  if (dataset.isCropped && reader.detector != nullptr) {
    throw badInput("the labels have no boxes: each picture is one line of text")
        .hint("leave out --det");
  }
  if (reader.recogniser != nullptr && dataset.wordCount() == 0) {
    throw badInput("the labels have boxes, but no text").hint("they can score only --det");
  }
  TextTally tally;
  std::vector<double> seconds;
  const auto read = [&](size_t i) {
    const TextPicture& picture = dataset.pictures[i];
    const image::Image pixels = image::readImage(picture.file);
    requireLabelsInside(picture, pixels);
    const Stopwatch watch;
    std::vector<TextLine> lines = reader.detector == nullptr
                                      ? readLabelledBoxes(reader, picture, pixels.view())
                                      : reader.read(pixels.view(), ocr::Cores::kOne);
    return std::pair(std::move(lines), watch.seconds());
  };
  forEachInOrder(dataset.pictures.size(), workers.count, read, [&](size_t i, const auto& result) {
    tally.add(dataset.pictures[i].labels, result.first);
    seconds.push_back(result.second);
    if (workers.progress) workers.progress(i + 1, dataset.pictures.size());
  });
  ModelEvaluation entry{.task = Task::kText, .medianMs = 1000 * quantile(seconds, 0.5)};
  if (reader.recogniser != nullptr) {
    entry.metrics = {{"word_recall", tally.words.recall()},
                     {"word_precision", tally.words.precision()}};
  }
  if (reader.detector != nullptr) {
    entry.metrics.insert({{"box_hmean", tally.boxes.hmean()},
                          {"box_recall", tally.boxes.recall()},
                          {"box_precision", tally.boxes.precision()}});
  }
  return entry;
}

}  // namespace graft::eval
