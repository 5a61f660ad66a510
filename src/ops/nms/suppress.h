// Greedy NMS over the candidates of one image: the core of every NMS op.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/nms/box.h"
#include "ops/nms/candidates.h"
#include "ops/nms/rules.h"

namespace graft::ops::nms {

struct Detection : Candidate {
  Box corners;
};

/// Decodes boxes. Only those of the candidates that NMS reaches are asked for.
class BoxSource {
 public:
  virtual ~BoxSource() = default;
  virtual void decode(std::span<const Candidate> candidates, Box* boxes) const = 0;
};

/// Returns the kept candidates, best first. A box with a NaN coordinate has IoU 0 with any other.
/// The cost is the candidates reached times the boxes kept in their class.
std::vector<Detection> suppress(Candidates& candidates, const BoxSource& boxes, const Rules& rules);

/// The same, with the boxes from `Box decode(const Candidate&)`.
template <class Decode>
  requires std::is_invocable_r_v<Box, Decode, Candidate>
std::vector<Detection> suppress(Candidates& candidates, const Decode& decode, const Rules& rules) {
  struct Source final : BoxSource {
    explicit Source(const Decode& decodeOne) : one(decodeOne) {}
    void decode(std::span<const Candidate> chunk, Box* boxes) const override {
      std::ranges::transform(chunk, boxes, one);
    }
    const Decode& one;
  };
  return suppress(candidates, Source(decode), rules);
}

}  // namespace graft::ops::nms
