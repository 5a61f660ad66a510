#include "ocr/ctc.h"

#include <algorithm>

#include "support/text.h"

namespace graft::ocr {

void splice(CtcSteps& line, std::span<const Step> piece, size_t first) {
  first = std::min(first, line.size());
  const size_t overlap = std::min(line.size() - first, piece.size());
  const auto costOf = [&](size_t i) {
    const int64_t label = piece[i].label;
    const int doubt = label != line[first + i].label ? 2 : static_cast<int>(label != 0);
    return std::pair(doubt, std::max(i, overlap - i));
  };
  // Each piece is unsure near its own edge.
  size_t seam = overlap / 2;
  for (size_t i = overlap / 4; i < overlap - overlap / 4; ++i) {
    if (costOf(i) < costOf(seam)) seam = i;
  }
  line.resize(first + seam);
  std::ranges::copy(piece.subspan(seam), std::back_inserter(line));
}

CtcSteps collapse(std::span<const Step> steps) {
  CtcSteps kept;
  int64_t last = 0;
  for (const Step& step : steps) {
    if (step.label != 0 && step.label != last) kept.push_back(step);
    last = step.label;
  }
  return kept;
}

Reading decodeCtc(std::span<const Step> steps, std::span<const std::string> characters) {
  const CtcSteps kept = collapse(steps);
  std::string text;
  float sum = 0;
  for (const Step& step : kept) {
    text += characters[step.label];
    sum += step.score;
  }
  if (trim(text).empty()) return {};
  return {std::string(trim(text)), sum / static_cast<float>(kept.size())};
}

}  // namespace graft::ocr
