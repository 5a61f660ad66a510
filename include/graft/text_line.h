// What OCR takes and gives.
#pragma once

#include <array>
#include <filesystem>
#include <string>

namespace graft {

/// Each model is a Paddle folder, an ONNX file or a compiled model.
struct OcrModels {
  /// Finds the lines of text.
  std::filesystem::path detector;
  /// Reads one line.
  std::filesystem::path recogniser;
  /// Tells which lines are upside down; may be empty.
  std::filesystem::path classifier{};
  /// The recogniser's characters, one on each line, or its inference.yml; empty for its own.
  std::filesystem::path dictionary{};
};

struct TextLine {
  /// x and y in pixels of the upright picture, and inside it: the top left corner of the text, and
  /// on clockwise.
  std::array<std::array<float, 2>, 4> polygon;
  /// UTF-8.
  std::string text;
  /// The mean probability of its characters.
  float score;
};

}  // namespace graft
