#include "ocr/sample_lines.h"

#include "image/codecs.h"
#include "image/folders.h"
#include "ocr/line_batches.h"
#include "ocr/page_layout.h"
#include "ocr/recogniser.h"
#include "support/worker_pool.h"

namespace graft::ocr {
namespace {

template <class T>
std::vector<T> evenlySpread(const std::vector<T>& all, size_t limit) {
  const size_t count = std::min(all.size(), limit);
  std::vector<T> some;
  some.reserve(count);
  for (size_t i = 0; i < count; ++i) some.push_back(all[i * all.size() / count]);
  return some;
}

std::vector<std::filesystem::path> takePictures(std::vector<passes::SampleFile>& samples) {
  std::vector<std::filesystem::path> files;
  for (const auto& [path, arrays] : samples) {
    if (!arrays.empty()) continue;
    if (!std::filesystem::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    for (const std::string& name : image::picturesBelow(path)) files.push_back(path / name);
  }
  std::erase_if(samples, [](const passes::SampleFile& file) { return file.arrays.empty(); });
  return files;
}

RotatedBox asOneLine(const image::Image& picture, const std::filesystem::path& file) {
  constexpr int kTallestLine = 256;
  const auto width = static_cast<float>(picture.width());
  const auto height = static_cast<float>(picture.height());
  if (picture.height() > kTallestLine && width < 4 * height) {
    throw badInput("the model reads single lines of text, and {} is none", file.string())
        .found(fmt::format("{}x{} pixels", picture.width(), picture.height()))
        .hint("give a text detector with --det, which cuts the lines from the pictures");
  }
  return {width / 2, height / 2, width, height, 0};
}

}  // namespace

void cutSampleLines(load::LoadedModel& recogniser, const LineDetector* detector, size_t limit) {
  constexpr size_t kMaxPages = 64;
  const std::vector<std::filesystem::path> files = evenlySpread(
      takePictures(recogniser.evidence.samples), detector == nullptr ? limit : kMaxPages);
  if (files.empty()) return;
  const Network network(recogniser, passes::textPreprocess(passes::TextRole::kRecogniser));
  const image::Size usual = recogniser.settings.head.imageSize.value_or(passes::kTextLineSize);
  const BatchSize size = network.sizeOf(network.input({1, usual.height, usual.width}));
  const int64_t height = size[1];
  const int64_t width = size[2];
  const auto cut = [&](size_t i) {
    const image::Image picture = image::readImage(files[i]);
    std::vector<RotatedBox> boxes = detector == nullptr
                                        ? std::vector{asOneLine(picture, files[i])}
                                        : detector->find(picture.view(), Cores::kOne);
    if (detector != nullptr) alignLines(boxes);
    std::vector<LinePiece> pieces;
    for (size_t line = 0; line < boxes.size(); ++line) {
      const int64_t whole = widthAt(boxes[line], height);
      for (int64_t offset = 0; offset == 0 || offset + width / 2 < whole; offset += width) {
        pieces.push_back({line, offset, std::min(width, whole - offset)});
      }
    }
    std::vector<Tensor> lines;
    for (const LinePiece& piece : evenlySpread(pieces, (limit + files.size() - 1) / files.size())) {
      const Tensor input = network.input(size);
      network.place(
          cutLine(picture.view(), boxes[piece.line], height, piece.offset, piece.width).view(),
          {height, piece.width}, input, 0);
      lines.push_back(input.rows(0, 1));
    }
    return lines;
  };
  std::vector<Tensor> all;
  forEachInOrder(files.size(), coreCount(), cut, [&](size_t, const std::vector<Tensor>& lines) {
    all.insert(all.end(), lines.begin(), lines.end());
  });
  if (all.empty()) throw badInput("--det finds no text in the samples");
  const std::string& name = recogniser.model.graph().feeds()[0]->value->name();
  recogniser.evidence.samples.push_back(
      {files[0], {{name, Tensor::stack(evenlySpread(all, limit))}}});
}

}  // namespace graft::ocr
