// The taps are sampled into a matrix, a bounded part at a time, which the weights multiply.
#include "ops/deform/gpu.h"

#include "ops/gpu/bundle.h"
#include "ops/gpu/product.h"

namespace graft::ops::deform {
namespace {

constexpr int64_t kMaxSamples = int64_t{1} << 25;

// Writes [images, channels, taps, count] for `count` output pixels from `first` on.
template <class T>
struct Unfold {
  ConvolveJob job;
  int64_t firstImage, first, count;
  float* samples;

  GRAFT_DEVICE float positionOf(int axis, int64_t out, int64_t tap) const {
    const Geometry& geometry = job.geometry;
    return static_cast<float>(out * geometry.stride[axis] - geometry.padBefore[axis]) +
           static_cast<float>(tap * geometry.dilation[axis]);
  }

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int64_t groups = job.geometry.offsetGroups;
    const int64_t groupSize = job.channels / groups;
    const auto [group, inGroup, point] = gpu::Share::of(thread, groupSize, count);
    const int64_t channel = group * groupSize + inGroup;  // both count on through the images
    const auto height = static_cast<int32_t>(job.inSize[0]);
    const auto width = static_cast<int32_t>(job.inSize[1]);
    const int64_t pixels = int64_t{height} * width;
    const int64_t points = job.outSize[0] * job.outSize[1];
    const int64_t taps = job.kernelSize[0] * job.kernelSize[1];
    const int64_t pixel = first + point;
    const int64_t outRow = pixel / job.outSize[1];
    const int64_t outColumn = pixel % job.outSize[1];
    const T* plane = job.x.as<T>() + (firstImage * job.channels + channel) * pixels;
    int64_t at = (firstImage * groups + group) * taps * points;
    float* out = samples + channel * taps * count + point;
    for (int64_t down = 0; down < job.kernelSize[0]; ++down) {
      for (int64_t across = 0; across < job.kernelSize[1]; ++across, at += points, out += count) {
        const float row = positionOf(0, outRow, down) + job.offsets[2 * at + pixel];
        const float column =
            positionOf(1, outColumn, across) + job.offsets[2 * at + points + pixel];
        gpu::Bundle<T> bundle(plane, pixels, groupSize - inGroup);
        bundle.addBilinear(zeroBorder(row, height), zeroBorder(column, width), width,
                           job.mask ? job.mask[at + pixel] : 1);
        bundle.write(out, taps * count);
      }
    }
  }
};

void run(const gpu::Queue& queue, const ConvolveJob& job) {
  const Geometry& geometry = job.geometry;
  const int64_t points = job.outSize[0] * job.outSize[1];
  const int64_t lines = job.channels * job.kernelSize[0] * job.kernelSize[1];
  const int64_t depth = lines / geometry.groups;
  const int64_t rows = job.outputs / geometry.groups;
  const int64_t maxPoints = smaller(points, roundUp(ceilDiv(kMaxSamples, lines), 128));
  const int64_t maxImages = smaller(job.batch, larger<int64_t>(kMaxSamples / lines / points, 1));
  const auto samples = queue.scratch<float>(maxImages * lines * maxPoints);
  for (int64_t image = 0; image < job.batch; image += maxImages) {
    const int64_t images = smaller(maxImages, job.batch - image);
    for (int64_t first = 0; first < points; first += maxPoints) {
      const int64_t count = smaller(maxPoints, points - first);
      const int64_t threads = gpu::Share::threadsFor(images * geometry.offsetGroups,
                                                     job.channels / geometry.offsetGroups, count);
      job.x.byType([&]<class T>(T) {
        gpu::forEach(queue, threads, Unfold<T>{job, image, first, count, samples.get()});
      });
      const gpu::Array y = job.y + (image * job.outputs * points + first);
      gpu::multiply(queue, {.left = {job.weights, depth, 0, rows * depth},
                            .right = {samples.get(), count, lines * count, depth * count},
                            .transposed = false,
                            .out = {y, points, job.outputs * points, rows * points},
                            .bias = job.bias,
                            .images = images,
                            .groups = geometry.groups,
                            .rows = rows,
                            .columns = count,
                            .depth = depth});
    }
  }
}

}  // namespace
}  // namespace graft::ops::deform

GRAFT_GPU_JOB(deform, ConvolveJob)
