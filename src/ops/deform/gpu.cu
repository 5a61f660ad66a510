// The taps are sampled into a matrix, a bounded part at a time, which the weights multiply. Input
// and weights are first copied channels-last, so that a warp reads each tap in one piece.
#include "ops/deform/gpu.h"

#include <numeric>

#include "ops/gpu/corners.h"
#include "ops/gpu/gemm.h"
#include "ops/gpu/transpose.h"

namespace graft::ops::deform {
namespace {

using gpu::Corners;

constexpr int64_t kMaxSamples = int64_t{1} << 25;

template <class T>
struct Layer {
  ConvolveJob job;
  int64_t pixels, points, taps;
  // Of a group and of an offset group.
  int64_t groupChannels, groupOutputs, offsetChannels;

  explicit Layer(const ConvolveJob& whole)
      : job(whole),
        pixels(job.inSize[0] * job.inSize[1]),
        points(job.outSize[0] * job.outSize[1]),
        taps(job.kernelSize[0] * job.kernelSize[1]),
        groupChannels(job.channels / job.geometry.groups),
        groupOutputs(job.outputs / job.geometry.groups),
        offsetChannels(job.channels / job.geometry.offsetGroups) {}

  GRAFT_DEVICE float positionOf(int axis, int64_t out, int tap) const {
    const Geometry& geometry = job.geometry;
    return static_cast<float>(out * geometry.stride[axis] - geometry.padBefore[axis]) +
           static_cast<float>(tap * geometry.dilation[axis]);
  }

  // Calls visit(corners) for each tap of an output pixel.
  template <class Visit>
  GRAFT_DEVICE void forEachTap(int64_t image, int64_t channel, int64_t point,
                               const Visit& visit) const {
    const auto height = static_cast<int32_t>(job.inSize[0]);
    const auto width = static_cast<int32_t>(job.inSize[1]);
    const int64_t outRow = point / job.outSize[1];
    const int64_t outColumn = point % job.outSize[1];
    const T* offsets = job.offsets.template as<T>() + point;
    int64_t at = (image * job.geometry.offsetGroups + channel / offsetChannels) * taps * points;
    for (int down = 0; down < job.kernelSize[0]; ++down) {
      const float top = positionOf(0, outRow, down);
      for (int across = 0; across < job.kernelSize[1]; ++across, at += points) {
        const float row = top + static_cast<float>(offsets[2 * at]);
        const float column =
            positionOf(1, outColumn, across) + static_cast<float>(offsets[2 * at + points]);
        const float mask = job.mask ? static_cast<float>(job.mask.template as<T>()[at + point]) : 1;
        visit(Corners(zeroBorder(row, height), zeroBorder(column, width), width, mask));
      }
    }
  }
};

// Writes [images, groups, count, taps, groupChannels] for `count` output pixels from `first` on. A
// thread has a pack of channels, within a run of those that share their group and offset group.
template <class T>
struct Unfold : Layer<T> {
  using Pack = gpu::Pack<T>;

  const T* channelsLast;
  T* samples;
  int64_t firstImage, first, count, run;

  GRAFT_HOST_DEVICE int64_t packsOfRun() const { return ceilDiv(run, Pack::kSize); }

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int64_t channels = this->job.channels;
    const int64_t runs = channels / run;
    const int64_t inRun = thread % packsOfRun() * Pack::kSize;
    const int64_t channel = thread / packsOfRun() % runs * run + inRun;
    const int64_t point = thread / packsOfRun() / runs % count;
    const int64_t image = thread / packsOfRun() / runs / count;
    const int64_t size = this->groupChannels;
    const int64_t group = image * this->job.geometry.groups + channel / size;
    const T* in = channelsLast + image * this->pixels * channels + channel;
    T* out = samples + (group * count + point) * this->taps * size + channel % size;
    this->forEachTap(firstImage + image, channel, first + point, [&](const Corners& corners) {
      std::array<float, Pack::kSize> sums{};
      corners.addChannels(in, channels, run - inRun, sums);
      Pack::of(sums).write(out, run - inRun);
      out += size;
    });
  }
};

// For groups that are too small for a GEMM. A thread has kOutputs of a group's at one pixel.
template <class T, int kOutputs>
struct Direct : Layer<T> {
  GRAFT_DEVICE void operator()(int64_t thread) const {
    const ConvolveJob& whole = this->job;
    const int64_t point = thread % this->points;
    const int64_t group = thread / this->points % whole.geometry.groups;
    const int64_t image = thread / this->points / whole.geometry.groups;
    const int64_t outputs = this->groupOutputs;
    const int64_t depth = this->groupChannels * this->taps;
    const T* weights = whole.weights.as<T>() + group * outputs * depth;
    std::array<float, kOutputs> sums{};
    for (int64_t own = 0; own < this->groupChannels; ++own) {
      const int64_t channel = group * this->groupChannels + own;
      const T* plane = whole.x.as<T>() + (image * whole.channels + channel) * this->pixels;
      this->forEachTap(image, channel, point, [&](const Corners& corners) {
        const float sample = corners.valueIn(plane);
        GRAFT_UNROLL
        for (int i = 0; i < kOutputs; ++i) {
          if (i >= outputs) break;
          sums[i] = gpu::mulAdd(static_cast<float>(weights[i * depth]), sample, sums[i]);
        }
        ++weights;
      });
    }
    GRAFT_UNROLL
    for (int i = 0; i < kOutputs; ++i) {
      if (i >= outputs) break;
      const int64_t output = group * outputs + i;
      whole.y.as<T>()[(image * whole.outputs + output) * this->points + point] =
          T(sums[i] + (whole.bias ? whole.bias[output] : 0));
    }
  }
};

template <class T>
void convolveByGemm(const gpu::Queue& queue, const Layer<T>& layer) {
  const ConvolveJob& job = layer.job;
  const int64_t points = layer.points;
  const int64_t lines = job.channels * layer.taps;
  const int64_t depth = layer.groupChannels * layer.taps;
  const int64_t rows = layer.groupOutputs;
  const int64_t run = std::gcd(layer.groupChannels, layer.offsetChannels);
  const int64_t maxPoints = smaller(points, roundUp(ceilDiv(kMaxSamples, lines), 128));
  const int64_t perImage = larger(lines * points, job.channels * layer.pixels);
  const int64_t maxImages = smaller(job.batch, larger<int64_t>(kMaxSamples / perImage, 1));
  const auto samples = queue.scratch<T>(maxImages * lines * maxPoints);
  const auto weights =
      gpu::transposed(queue, job.weights.as<T>(), job.outputs, layer.groupChannels, layer.taps);
  for (int64_t image = 0; image < job.batch; image += maxImages) {
    const int64_t images = smaller(maxImages, job.batch - image);
    const auto x = gpu::transposed(queue, job.x.as<T>() + image * job.channels * layer.pixels,
                                   images, job.channels, layer.pixels);
    for (int64_t first = 0; first < points; first += maxPoints) {
      const int64_t count = smaller(maxPoints, points - first);
      const Unfold<T> unfold{layer, x.get(), samples.get(), image, first, count, run};
      gpu::forEach(queue, images * count * (job.channels / run) * unfold.packsOfRun(), unfold);
      const gpu::Array y = job.y + (image * job.outputs * points + first);
      gpu::multiply(queue, {.a = {weights.get(), depth, 0, rows * depth},
                            .b = {samples.get(), depth, lines * count, depth * count},
                            .c = {y, points, job.outputs * points, rows * points},
                            .bias = job.bias,
                            .images = images,
                            .groups = job.geometry.groups,
                            .m = rows,
                            .n = count,
                            .k = depth});
    }
  }
}

void run(const gpu::Queue& queue, const ConvolveJob& job) {
  constexpr int kSmallGroup = 8;
  job.x.byType([&]<class T>(T) {
    const Layer<T> layer(job);
    if (larger(layer.groupChannels, layer.groupOutputs) > kSmallGroup) {
      return convolveByGemm(queue, layer);
    }
    const int64_t threads = job.batch * job.geometry.groups * layer.points;
    if (layer.groupOutputs == 1) return gpu::forEach(queue, threads, Direct<T, 1>{layer});
    gpu::forEach(queue, threads, Direct<T, kSmallGroup>{layer});
  });
}

}  // namespace
}  // namespace graft::ops::deform

GRAFT_GPU_JOB(deform, ConvolveJob)
