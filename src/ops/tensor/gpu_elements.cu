// The ops of the family in which each output stands alone.
#include "ops/gpu/bundle.h"
#include "ops/tensor/gpu.h"

namespace graft::ops::tensor {
namespace {

template <class T>
struct Resize {
  BicubicJob job;
  gpu::Sharing sharing;

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int64_t points = job.rows.to() * job.columns.to();
    const int64_t pixels = job.rows.from() * job.columns.from();
    const gpu::Sharing::Share share = sharing.of(thread);
    const auto width = static_cast<int32_t>(job.columns.from());
    std::array<CubicAxis::Tap, 4> rows;
    std::array<CubicAxis::Tap, 4> columns;
    GRAFT_UNROLL
    for (int i = 0; i < 4; ++i) {
      rows[i] = job.rows.tap(share.point / job.columns.to(), i);
      columns[i] = job.columns.tap(share.point % job.columns.to(), i);
    }
    for (int64_t plane = share.firstChannel; plane < share.endChannel; ++plane) {
      const T* x = job.x.as<T>() + plane * pixels;
      float sum = 0;
      GRAFT_UNROLL
      for (int i = 0; i < 16; ++i) {
        const auto value = static_cast<float>(x[rows[i / 4].pixel * width + columns[i % 4].pixel]);
        sum = gpu::mulAdd(rows[i / 4].weight * columns[i % 4].weight, value, sum);
      }
      job.y.as<T>()[plane * points + share.point] = T(sum);
    }
  }
};

void run(const gpu::Queue& queue, const BicubicJob& job) {
  const gpu::Sharing sharing(1, job.planes, job.rows.to() * job.columns.to());
  job.y.byType(
      [&]<class T>(T) { gpu::forEach(queue, sharing.threads(), Resize<T>{job, sharing}); });
}

template <class Bits>
struct Gather {
  GatherJob job;
  Bits missing;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t pick = i / job.size;
    const int64_t index = job.indices.whole(pick);
    if (index < -job.rows || index >= job.rows) {
      job.y.as<Bits>()[i] = missing;
      return;
    }
    const int64_t row = pick / job.picks * job.rows + (index < 0 ? index + job.rows : index);
    job.y.as<Bits>()[i] = job.data.as<Bits>()[row * job.size + i % job.size];
  }
};

void run(const gpu::Queue& queue, const GatherJob& job) {
  const int64_t count = job.batch * job.picks * job.size;
  if (job.y.elementSize() == 8) {
    gpu::forEach(queue, count, Gather<int64_t>{job, INT64_MIN});
  } else if (job.y.isWhole()) {
    gpu::forEach(queue, count, Gather<int32_t>{job, INT32_MIN});
  } else {
    job.y.byType([&]<class T>(T) { gpu::forEach(queue, count, Gather<T>{job, T(NAN)}); });
  }
}

struct MoveAnchors {
  PriorsJob job;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t cell = i / (4 * job.count);
    const int64_t steps = i % 2 == 0 ? cell % job.width : cell / job.width;
    const float shift = static_cast<float>(steps) * (i % 2 == 0 ? job.across : job.down);
    job.y.set(i, job.anchors[i % (4 * job.count)] + shift);
  }
};

void run(const gpu::Queue& queue, const PriorsJob& job) {
  gpu::forEach(queue, job.height * job.width * job.count * 4, MoveAnchors{job});
}

}  // namespace
}  // namespace graft::ops::tensor

GRAFT_GPU_JOB(tensor, BicubicJob)
GRAFT_GPU_JOB(tensor, GatherJob)
GRAFT_GPU_JOB(tensor, PriorsJob)
