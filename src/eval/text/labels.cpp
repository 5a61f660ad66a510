#include "eval/text/labels.h"

#include <absl/strings/str_split.h>

#include "eval/data/readers.h"
#include "support/text.h"

namespace graft::eval {

std::vector<std::string> wordsOf(std::string_view text) {
  return absl::StrSplit(lowerCase(text), absl::ByAsciiWhitespace(), absl::SkipEmpty());
}

int64_t TextDataset::labelCount() const {
  int64_t count = 0;
  for (const TextPicture& picture : pictures) {
    count += std::ranges::count(picture.labels, false, &TextLabel::ignored);
  }
  return count;
}

int64_t TextDataset::wordCount() const {
  int64_t count = 0;
  for (const TextPicture& picture : pictures) {
    for (const TextLabel& label : picture.labels) {
      count += label.ignored ? 0 : std::ssize(wordsOf(label.text));
    }
  }
  return count;
}

TextDataset readTextDataset(const std::filesystem::path& path,
                            const std::filesystem::path& images) {
  std::error_code ignored;
  const std::optional<std::filesystem::path> list =
      std::filesystem::is_directory(path, ignored) ? entryNamed(path, {"Label.txt"}) : path;
  TextDataset dataset = list ? readPaddleOcrLabels(*list, images) : readIcdar(path, images);
  if (dataset.labelCount() == 0) {
    throw badInput("{} has no label of text", path.string())
        .expected(
            "a folder with pictures and ICDAR's gt_NAME.txt for each, or a label file of "
            "PaddleOCR");
  }
  bool fractions = !dataset.isCropped;
  for (TextPicture& picture : dataset.pictures) {
    for (const TextLabel& label : picture.labels) {
      for (const auto& [x, y] : label.polygon) fractions = fractions && x <= 1.5 && y <= 1.5;
    }
  }
  if (fractions) {
    throw badInput("the corners in {} are fractions of the picture", path.string())
        .expected("pixels");
  }
  return dataset;
}

}  // namespace graft::eval
