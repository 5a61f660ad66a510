// Soft NMS. Each choice depends on the one before, so one block makes them all, and its threads
// share the boxes that are left.
#include "ops/nms/gpu_search.h"

namespace graft::ops::nms {
namespace {

constexpr uint64_t kNoKey = ~uint64_t{0};

struct Choose {
  struct Shared {
    // They take turns, so that one can be cleared while the other is found.
    std::array<uint64_t, 2> best;
  };

  gpu::Array boxes, given;
  int64_t count;
  SoftRules soft;
  Rules rules;
  Ranking ranking;
  float* scores;  // NaN once a box has left
  uint64_t* chosen;
  int32_t* total;

  GRAFT_DEVICE Upright boxAt(int64_t i) const {
    return Upright::of({boxes[4 * i], boxes[4 * i + 1], boxes[4 * i + 2], boxes[4 * i + 3]}, rules);
  }

  GRAFT_DEVICE float decay(float iou) const {
    if (soft.method == SoftRules::Method::kGaussian) return expf(iou * iou / -soft.sigma);
    if (!(iou >= soft.iouThreshold)) return 1;
    return soft.method == SoftRules::Method::kLinear ? 1 - iou : 0;
  }

  // Sets the score of each box i to next(i), and finds the best.
  template <class Next>
  GRAFT_DEVICE void update(int thread, uint64_t& best, const Next& next) const {
    uint64_t own = kNoKey;
    for (int64_t i = thread; i < count; i += gpu::kThreads) {
      const float score = scores[i] = next(i);
      if (score == score) own = smaller(own, ranking.keyOf(score, i, 0));
    }
    if (own != kNoKey) gpu::lowerAtomically(best, own);
  }

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& shared) const {
    block.step([&](int thread) {
      if (thread < 2) shared.best[thread] = kNoKey;
    });
    block.step(
        [&](int thread) { update(thread, shared.best[0], [&](int64_t i) { return given[i]; }); });
    int32_t turn = 0;
    for (; shared.best[turn % 2] != kNoKey; ++turn) {
      const uint64_t key = shared.best[turn % 2];
      const int32_t number = ranking.candidateOf(key).box;
      const Upright box = boxAt(number);
      block.step([&](int thread) {
        if (thread == 0) {
          chosen[turn] = key;
          shared.best[turn % 2] = kNoKey;
        }
        update(thread, shared.best[1 - turn % 2], [&](int64_t i) {
          if (i == number || scores[i] != scores[i]) return NAN;
          const float score = scores[i] * decay(box.iou(boxAt(i), rules));
          return score >= soft.minScore ? score : NAN;
        });
      });
    }
    block.step([&](int thread) {
      if (thread == 0) *total = turn;
    });
  }
};

struct WriteChosen {
  gpu::Array boxes;
  Ranking ranking;
  const uint64_t* chosen;
  SoftJob::Outputs out;

  GRAFT_DEVICE void operator()(int64_t row) const {
    const Candidate one = ranking.candidateOf(chosen[row]);
    for (int64_t i = 0; i < 4; ++i) out.dets.set(5 * row + i, boxes[int64_t{one.box} * 4 + i]);
    out.dets.set(5 * row + 4, one.score);
    out.indices[row] = one.box;
  }
};

void run(const gpu::Queue& queue, const SoftJob& job) {
  const float offset = job.rules.offset;
  const Rules rules{
      .areaOffset = offset, .intersectionOffset = offset, .widestGap = offset, .anyOrder = false};
  const Ranking ranking(job.count, 1, TieOrder::kBoxFirst);
  const auto scores = queue.scratch<float>(job.count);
  const auto chosen = queue.scratch<uint64_t>(job.count);
  const auto total = queue.scratch<int32_t>(1);
  gpu::forEachBlock(queue, 1,
                    Choose{job.boxes, job.scores, job.count, job.rules, rules, ranking,
                           scores.get(), chosen.get(), total.get()});
  const int64_t rows = gpu::download(queue, total.get());
  gpu::forEach(queue, rows, WriteChosen{job.boxes, ranking, chosen.get(), job.outputs(rows)});
}

}  // namespace
}  // namespace graft::ops::nms

GRAFT_GPU_JOB(nms, SoftJob)
