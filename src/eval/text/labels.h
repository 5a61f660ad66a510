// Pictures with labelled text, in ICDAR's or PaddleOCR's format.
#pragma once

#include <filesystem>

#include "image/rectangles.h"
#include "support/error.h"

namespace graft::eval {

struct TextLabel {
  /// In pixels. Empty if the picture is this one line.
  std::vector<image::Corner> polygon;
  std::string text;
  /// It is illegible, so what is found there counts neither way.
  bool ignored = false;
  /// The file and the line.
  std::string place;
};

struct TextPicture {
  std::filesystem::path file;
  std::vector<TextLabel> labels;
};

struct TextDataset {
  /// "icdar" or "paddleocr".
  std::string format;
  std::vector<TextPicture> pictures;
  /// Each picture is one line, as in PaddleOCR's labels for recognition.
  bool isCropped = false;
  Warnings warnings;

  /// These two leave out what is ignored.
  int64_t labelCount() const;
  int64_t wordCount() const;
};

/// `path` is a label file of PaddleOCR, or a folder. `images` is the folder of the pictures, or
/// empty to search near the labels. Reads and checks every label.
TextDataset readTextDataset(const std::filesystem::path& path, const std::filesystem::path& images);

TextDataset readIcdar(const std::filesystem::path& folder, const std::filesystem::path& images);
TextDataset readPaddleOcrLabels(const std::filesystem::path& file,
                                const std::filesystem::path& images);

/// In lower case, parted by white space.
std::vector<std::string> wordsOf(std::string_view text);

}  // namespace graft::eval
