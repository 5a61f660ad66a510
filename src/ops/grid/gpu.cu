#include "ops/grid/gpu.h"

#include "ops/gpu/bundle.h"

namespace graft::ops::grid {
namespace {

template <class T, Interpolation kInterpolation>
struct Sample {
  static constexpr int32_t kTaps = tapsPerAxis(kInterpolation);

  SampleJob job;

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
    const auto [image, channel, point] = gpu::Share::of(thread, job.channels, job.points);
    const gpu::Array place = job.grid + (image * job.points + point) * job.rank;
    std::array<Tap, kTaps> columns;
    std::array<Tap, kTaps> rows;
    GRAFT_UNROLL
    for (int32_t i = 0; i < kTaps; ++i) {
      columns[i] = tapOf(job.axes[0], i, place[0]);
      rows[i] = tapOf(job.axes[1], i, place[1]);
    }
    const int64_t plane = image * job.channels + channel;
    gpu::Bundle<T> bundle(job.x.as<T>() + plane * job.pixels, job.pixels, job.channels - channel);
    for (int32_t k = 0; k < (job.rank == 3 ? kTaps : 1); ++k) {
      const Tap layer = job.rank == 3 ? tapOf(job.axes[2], k, place[2]) : Tap{0, 1};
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
};

void run(const gpu::Queue& queue, const SampleJob& job) {
  const int64_t threads = gpu::Share::threadsFor(job.batch, job.channels, job.points);
  job.y.byType([&]<class T>(T) {
    if (job.interpolation == Interpolation::kLinear) {
      gpu::forEach(queue, threads, Sample<T, Interpolation::kLinear>{job});
    } else if (job.interpolation == Interpolation::kNearest) {
      gpu::forEach(queue, threads, Sample<T, Interpolation::kNearest>{job});
    } else {
      gpu::forEach(queue, threads, Sample<T, Interpolation::kCubic>{job});
    }
  });
}

}  // namespace
}  // namespace graft::ops::grid

GRAFT_GPU_JOB(grid, SampleJob)
