#include "ops/grid/gpu.h"

#include "ops/gpu/bundle.h"

namespace graft::ops::grid {
namespace {

template <class T, Interpolation kInterpolation, int kRank>
struct Sample {
  static constexpr int32_t kTaps = tapsPerAxis(kInterpolation);

  SampleJob job;
  gpu::Sharing sharing;

  GRAFT_DEVICE Tap tapOf(const Axis& axis, int32_t number, float coordinate) const {
    if (job.padding == Padding::kZeros) {
      return axis.tap<kInterpolation, Padding::kZeros>(number, coordinate);
    }
    if (job.padding == Padding::kBorder) {
      return axis.tap<kInterpolation, Padding::kBorder>(number, coordinate);
    }
    return axis.tap<kInterpolation, Padding::kReflection>(number, coordinate);
  }

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const auto [image, first, end, point] = sharing.of(thread);
    const T* place = job.grid.as<T>() + (image * job.points + point) * kRank;
    std::array<Tap, kTaps> columns;
    std::array<Tap, kTaps> rows;
    GRAFT_UNROLL
    for (int32_t i = 0; i < kTaps; ++i) {
      columns[i] = tapOf(job.axes[0], i, static_cast<float>(place[0]));
      rows[i] = tapOf(job.axes[1], i, static_cast<float>(place[1]));
    }
    const float depth = kRank == 3 ? static_cast<float>(place[2]) : 0;
    for (int64_t channel = first; channel < end; channel += gpu::kBundle) {
      const int64_t plane = image * job.channels + channel;
      gpu::Bundle<T> bundle(job.x.as<T>() + plane * job.pixels, job.pixels, end - channel);
      for (int32_t k = 0; k < (kRank == 3 ? kTaps : 1); ++k) {
        const Tap layer = kRank == 3 ? tapOf(job.axes[2], k, depth) : Tap{0, 1};
        GRAFT_UNROLL
        for (int32_t i = 0; i < kTaps * kTaps; ++i) {
          const Tap row = rows[i / kTaps];
          const Tap column = columns[i % kTaps];
          const int32_t line = pixelAt(layer.index, row.index, job.axes[1].size);
          bundle.add(0, pixelAt(line, column.index, job.axes[0].size),
                     layer.weight * (row.weight * column.weight));
        }
      }
      bundle.write(job.y.as<T>() + plane * job.points + point, job.points);
    }
  }
};

template <Interpolation kInterpolation>
void sampleAs(const gpu::Queue& queue, const SampleJob& job) {
  const gpu::Sharing sharing(job.batch, job.channels, job.points);
  job.y.byType([&]<class T>(T) {
    if (job.rank == 3) {
      return gpu::forEach(queue, sharing.threads(), Sample<T, kInterpolation, 3>{job, sharing});
    }
    gpu::forEach(queue, sharing.threads(), Sample<T, kInterpolation, 2>{job, sharing});
  });
}

void run(const gpu::Queue& queue, const SampleJob& job) {
  if (job.interpolation == Interpolation::kLinear) {
    sampleAs<Interpolation::kLinear>(queue, job);
  } else if (job.interpolation == Interpolation::kNearest) {
    sampleAs<Interpolation::kNearest>(queue, job);
  } else {
    sampleAs<Interpolation::kCubic>(queue, job);
  }
}

}  // namespace
}  // namespace graft::ops::grid

GRAFT_GPU_JOB(grid, SampleJob)
