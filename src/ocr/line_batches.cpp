#include "ocr/line_batches.h"

namespace graft::ocr {
namespace {

// A recogniser makes a step of every 4 or 8 columns.
constexpr int64_t kColumnsOfStep = 8;

std::vector<LinePiece> piecesOf(std::span<const int64_t> widths, int64_t widest) {
  constexpr int64_t kMaxOverlap = 256;
  const int64_t advance = std::max(
      (widest - std::min(widest / 3, kMaxOverlap)) / kColumnsOfStep * kColumnsOfStep, int64_t{1});
  std::vector<LinePiece> pieces;
  for (size_t line = 0; line < widths.size(); ++line) {
    for (int64_t offset = 0;; offset += advance) {
      pieces.push_back({line, offset, std::min(widest, widths[line] - offset)});
      if (offset + widest >= widths[line]) break;
    }
  }
  return pieces;
}

}  // namespace

std::vector<LineBatch> batchLines(std::span<const int64_t> widths, const InputLimits& limits) {
  // On a CPU, more columns at once would leave the cache.
  const int64_t columns = limits.wantsFewShapes ? 4 * kMaxLineWidth : kMaxLineWidth / 2;
  const auto inputWidth = [&](const LinePiece& piece) {
    constexpr int64_t kGrain = 2 * kColumnsOfStep;
    return limits.width.nearest(limits.wantsFewShapes
                                    ? bucketOf(piece.width, kWidthBucket)
                                    : (piece.width + kGrain - 1) / kGrain * kGrain);
  };
  std::vector<LinePiece> pieces = piecesOf(widths, limits.width.nearest(kMaxLineWidth));
  std::ranges::stable_sort(pieces, std::greater(), &LinePiece::width);
  std::vector<LineBatch> batches;
  for (auto next = pieces.begin(); next != pieces.end();) {
    const int64_t width = inputWidth(*next);
    const int64_t room = limits.batch.nearest(std::min(columns / width, kMaxLines));
    const int64_t narrowest = limits.wantsFewShapes ? width : width - width / 8;
    LineBatch& batch = batches.emplace_back(room, width);
    while (next != pieces.end() && std::ssize(batch.pieces) < room &&
           inputWidth(*next) >= narrowest) {
      batch.pieces.push_back(*next++);
    }
    if (!limits.wantsFewShapes) batch.count = limits.batch.nearest(std::ssize(batch.pieces));
  }
  return batches;
}

}  // namespace graft::ocr
