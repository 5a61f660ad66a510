#include "ops/roi/gpu.h"

#include "ops/gpu/bundle.h"

namespace graft::ops::roi {
namespace {

template <size_t kSize>
GRAFT_DEVICE std::array<float, kSize> numbersAt(gpu::Array from, int count) {
  std::array<float, kSize> numbers{};
  GRAFT_UNROLL
  for (int i = 0; i < int{kSize}; ++i) numbers[i] = i < count ? from[i] : 0;
  return numbers;
}

// A thread has one bin of one RoI. All RoIs take their turn at a few channels before the next few,
// so that the planes which they share stay in the cache.
template <class T, Reduction kReduction>
struct Pool {
  Rules rules;
  Pyramid pyramid;
  bool rotated;
  GpuMap only;
  const GpuMap* maps;
  int32_t levels;
  gpu::Array rois, images;
  int64_t count, batch, channels;
  T* y;

  GRAFT_DEVICE int64_t imageOf(int64_t roi, gpu::Array row) const {
    if (images) return images.whole(roi);
    return row[0] > -1 && row[0] < static_cast<float>(batch) ? static_cast<int64_t>(row[0]) : -1;
  }

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int32_t points = rules.height * rules.width;
    const int64_t point = thread % points;
    const int64_t roi = thread / points % count;
    const int64_t channel = thread / points / count * gpu::kBundle;
    const int numbers = rotated ? 5 : 4;
    const int skipped = images ? 0 : 1;
    const gpu::Array row = rois + roi * (skipped + numbers);
    auto box = numbersAt<5>(row + skipped, numbers);
    const GpuMap map = levels == 1 ? only : maps[pyramid.levelOf(box.data(), rotated, levels)];
    pyramid.grow(box.data(), rotated);
    const Region region =
        rotated ? rules.rotated(box.data(), map.scale) : rules.upright(box.data(), map.scale);

    const int64_t pixels = int64_t{map.height} * map.width;
    const int64_t image = imageOf(roi, row);
    const bool bounded = kReduction == Reduction::kSum && !rotated;
    const bool refused = image < 0 || image >= batch ||
                         (!bounded && region.samples() > sampleLimit(pixels) / points);
    gpu::Bundle<T, kReduction> bundle(
        map.data.as<T>() + (refused ? 0 : image * channels + channel) * pixels, pixels,
        channels - channel);
    if (refused || region.samples() == 0) {
      const float value = refused ? NAN : 0;
      for (int64_t c = channel; c < smaller(channel + gpu::kBundle, channels); ++c) {
        y[(roi * channels + c) * points + point] = T(value);
      }
      return;
    }
    sample(region, map, static_cast<int32_t>(point), bounded, bundle);
    bundle.write(y + (roi * channels + channel) * points + point, points);
  }

  GRAFT_DEVICE void sample(const Region& region, const GpuMap& map, int32_t point, bool bounded,
                           gpu::Bundle<T, kReduction>& bundle) const {
    const float top = region.y.binStart(point / rules.width);
    const float left = region.x.binStart(point % rules.width);
    const Run rows = bounded ? region.y.onMap(top, map.height) : Run{0, region.y.samples};
    const Run columns = bounded ? region.x.onMap(left, map.width) : Run{0, region.x.samples};
    const float share =
        kReduction == Reduction::kSum ? 1 / static_cast<float>(region.samples()) : 1;
    for (int32_t i = rows.first; i < rows.end; ++i) {
      const float v = top + region.y.offsetOf(i);
      for (int32_t j = columns.first; j < columns.end; ++j) {
        const float u = left + region.x.offsetOf(j);
        bundle.addBilinear(edgeBorder(region.row(v, u), map.height),
                           edgeBorder(region.column(v, u), map.width), map.width, share);
      }
    }
  }
};

template <class T, Reduction kReduction>
void poolAs(const gpu::Queue& queue, const PoolJob& job) {
  const auto levels = static_cast<int32_t>(job.maps.size());
  const auto maps = levels == 1 ? nullptr : gpu::upload(queue, job.maps);
  gpu::forEach(
      queue, job.count * ceilDiv(job.channels, gpu::kBundle) * job.rules.height * job.rules.width,
      Pool<T, kReduction>{job.rules, job.pyramid, job.rotated, job.maps[0], maps.get(), levels,
                          job.rois, job.images, job.count, job.batch, job.channels, job.y.as<T>()});
}

void run(const gpu::Queue& queue, const PoolJob& job) {
  job.y.byType([&]<class T>(T) {
    if (job.reduction == Reduction::kSum) return poolAs<T, Reduction::kSum>(queue, job);
    if (job.reduction == Reduction::kLargestTap) {
      return poolAs<T, Reduction::kLargestTap>(queue, job);
    }
    poolAs<T, Reduction::kLargestSample>(queue, job);
  });
}

template <class T>
struct AlignFeatures {
  FeatureJob job;

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const GpuMap& map = job.map;
    const int64_t pixels = int64_t{map.height} * map.width;
    const int64_t bundles = ceilDiv(job.channels, gpu::kBundle);
    const int64_t pixel = thread % pixels;
    const int64_t channel = thread / pixels % bundles * gpu::kBundle;
    const int64_t image = thread / pixels / bundles;
    const int64_t plane = (image * job.channels + channel) * pixels;
    const auto box = numbersAt<5>(job.boxes + (image * pixels + pixel) * 5, 5);
    gpu::Bundle<T> bundle(map.data.as<T>() + plane, pixels, job.channels - channel);
    bundle.add(0, static_cast<int32_t>(pixel), 1);
    forEachBoxPoint(box.data(), map.scale, job.points, [&](int64_t, float row, float column) {
      bundle.addBilinear(edgeBorder(row, map.height), edgeBorder(column, map.width), map.width, 1);
    });
    bundle.write(job.y.as<T>() + plane + pixel, pixels);
  }
};

void run(const gpu::Queue& queue, const FeatureJob& job) {
  const int64_t pixels = int64_t{job.map.height} * job.map.width;
  job.y.byType([&]<class T>(T) {
    gpu::forEach(queue, job.batch * ceilDiv(job.channels, gpu::kBundle) * pixels,
                 AlignFeatures<T>{job});
  });
}

}  // namespace
}  // namespace graft::ops::roi

GRAFT_GPU_JOB(roi, PoolJob)
GRAFT_GPU_JOB(roi, FeatureJob)
