// Greedy NMS over oriented boxes.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "ops/nms/rectangle.h"
#include "ops/nms/suppress.h"

namespace graft::ops::nms {

using RotatedSource = std::function<RotatedBox(const Candidate&)>;

/// The kept candidates, best first, by the overlap of the boxes' Gaussians (ProbIoU). The offsets
/// of the rules do not apply. A box with a NaN in it overlaps no other.
std::vector<Candidate> suppressGaussians(Candidates& candidates, const RotatedSource& decode,
                                         const Rules& rules);

/// The same by the exact IoU of the rectangles.
std::vector<Candidate> suppressRectangles(Candidates& candidates, const RotatedSource& decode,
                                          const Rules& rules);

/// The walk of both. `kept.offer(group, box)` keeps a box unless one of its group suppresses it.
template <class Kept>
std::vector<Candidate> offerInTurn(Candidates& candidates, const RotatedSource& decode,
                                   const Rules& rules) {
  Kept kept(rules.agnostic ? 1 : candidates.classes(), rules.iouThreshold);
  std::vector<Candidate> survivors;
  std::vector<int64_t> seenInClass(static_cast<size_t>(candidates.classes()));
  std::array<Candidate, Candidates::kChunk> chunk;
  int64_t seen = 0;
  while (const size_t count = candidates.next(chunk)) {
    for (const Candidate& candidate : std::span(chunk).first(count)) {
      if (seen++ == rules.candidatesPerImage || std::ssize(survivors) == rules.maxDetections) {
        return survivors;
      }
      if (seenInClass[candidate.label]++ < rules.candidatesPerClass &&
          kept.offer(rules.agnostic ? 0 : candidate.label, decode(candidate))) {
        survivors.push_back(candidate);
      }
    }
  }
  return survivors;
}

}  // namespace graft::ops::nms
