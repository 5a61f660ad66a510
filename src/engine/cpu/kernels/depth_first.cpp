#include "engine/cpu/kernels/depth_first.h"

#include <numeric>

#include "engine/cpu/kernels/row_ranges.h"

namespace graft::engine::cpu {
namespace {

// For each layer but the last, the floats of its output that `rows` rows of the last layer need.
std::array<int64_t, kMaxFusedLayers> roomFor(std::span<const FusedLayer> layers, int64_t rows) {
  std::array<int64_t, kMaxFusedLayers> floats{};
  for (size_t i = layers.size() - 1; i > 0; --i) {
    const WindowAxis& y = layers[i].window.y;
    rows = std::min((rows - 1) * y.stride + y.reach(), layers[i].height);
    floats[i - 1] = roundUp(rows * layers[i - 1].rowFloats(), kLineFloats);
  }
  return floats;
}

int64_t sumOf(const std::array<int64_t, kMaxFusedLayers>& floats) {
  return std::accumulate(floats.begin(), floats.end(), int64_t{0});
}

// Computes the layers for one image, top to bottom, and keeps a rolling buffer of each
// intermediate.
class ImagePipeline {
 public:
  ImagePipeline(std::span<const FusedLayer> layers, const Images& image, int64_t rows)
      : layers_(layers), image_(image) {
    const auto floats = roomFor(layers, rows);
    float* data = scratch<float>(Slot::kFused, sumOf(floats));
    for (size_t i = 0; i < layers.size(); data += floats[i++]) held_[i].data = data;
  }

  // Each call for a layer starts where the last one ended, or below.
  void compute(size_t index, int64_t first, int64_t last, Rows out, Rows residual) {
    const FusedLayer& fusable = layers_[index];
    Window window = fusable.window;
    const auto [top, bottom] = window.y.inputsOf(first, last, fusable.height);
    Images in = image_;
    window.y.before = -window.y.input(first);
    window.y.outputs = last - first;
    if (index > 0) {
      in = hold(index - 1, top, bottom);
      window.y.before += top;
    }
    fusable.convolve({in, window, fusable.bias, {out, residual, fusable.epilogue}}, Threads());
  }

 private:
  // The buffered rows of a layer's output.
  struct Held {
    float* data = nullptr;
    int64_t top = 0;
    int64_t bottom = 0;
  };

  Images hold(size_t index, int64_t top, int64_t bottom) {
    const FusedLayer& fusable = layers_[index];
    Held& held = held_[index];
    const int64_t pitch = fusable.rowFloats();
    const int64_t kept = std::max<int64_t>(held.bottom - top, 0);
    if (kept > 0 && top > held.top) {
      const float* from = held.data + (top - held.top) * pitch;
      std::copy(from, from + kept * pitch, held.data);
    }
    if (top + kept < bottom) {
      compute(index, top + kept, bottom, {held.data + kept * pitch, fusable.outputs}, {});
    }
    held = {held.data, top, bottom};
    return Images({held.data,
                   kFloat32,
                   {1, fusable.outputs, bottom - top, fusable.window.x.outputs},
                   {0, 1, pitch, fusable.outputs}});
  }

  std::span<const FusedLayer> layers_;
  Images image_;
  std::array<Held, kMaxFusedLayers> held_;
};

Images imageOf(const Tensor& tensor, const FusedLayer& fusable, int64_t index) {
  Images image(tensor);
  if (image.height != fusable.height) image.rowStride = fusable.width * image.pixelStride;
  image.data = image.addressOf(index, 0, 0);
  image.count = 1;
  image.height = fusable.height;
  image.width = fusable.width;
  return image;
}

}  // namespace

int64_t rowsAtATime(std::span<const FusedLayer> layers) {
  const int64_t room = std::max(cpuProfile().l2Floats() / (layers.size() < kMaxFusedLayers ? 4 : 2),
                                int64_t{1} << 16);
  int64_t rows = 0;
  while (rows < layers.back().window.y.outputs && sumOf(roomFor(layers, rows + 1)) <= room) ++rows;
  return rows;
}

void convolveDepthFirst(std::span<const FusedLayer> layers, std::span<const Tensor> tensors,
                        const Threads& threads) {
  const int64_t height = layers.back().window.y.outputs;
  const int64_t width = layers.back().window.x.outputs;
  const Rows out = rowsOf(tensors[0]);
  const Rows residual = tensors.size() > 2 ? rowsOf(tensors[2]) : Rows();
  const int64_t maximum = std::max<int64_t>(rowsAtATime(layers), 1);
  // Rows are numbered across the batch. A task recomputes the halo that it shares with its
  // neighbours.
  const int64_t rows = tensors[1].dims[0] * height;
  const int64_t tasks = std::min(rows, threads.count());
  threads.forEach(tasks, [&](int64_t task) {
    RowRanges parts(firstOfPart(rows, tasks, task), firstOfPart(rows, tasks, task + 1), height);
    while (const auto part = parts.next()) {
      ImagePipeline pipeline(layers, imageOf(tensors[1], layers[0], part->image), maximum);
      for (int64_t row = part->first, bands = ceilDiv(part->count(), maximum); bands > 0; --bands) {
        const int64_t count = (part->last - row) / bands;
        const int64_t pixel = (part->image * height + row) * width;
        pipeline.compute(layers.size() - 1, row, row + count, out.from(pixel, 0),
                         residual.from(pixel, 0));
        row += count;
      }
    }
  });
}

}  // namespace graft::engine::cpu
