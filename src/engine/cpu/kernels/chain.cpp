#include "engine/cpu/kernels/chain.h"

#include <numeric>

#include "engine/cpu/kernels/bands.h"

namespace graft::engine::cpu {
namespace {

// For each link but the last, the floats of its output that `rows` rows of the last one take.
std::array<int64_t, kMostLinks> roomFor(std::span<const Link> links, int64_t rows) {
  std::array<int64_t, kMostLinks> floats{};
  for (size_t i = links.size() - 1; i > 0; --i) {
    const Slide& y = links[i].window.y;
    rows = std::min((rows - 1) * y.stride + y.reach(), links[i].height);
    floats[i - 1] = roundUp(rows * links[i - 1].rowFloats(), kLineFloats);
  }
  return floats;
}

int64_t sumOf(const std::array<int64_t, kMostLinks>& floats) {
  return std::accumulate(floats.begin(), floats.end(), int64_t{0});
}

// One thread's way down one image.
class Descent {
 public:
  Descent(std::span<const Link> links, const Images& image, int64_t rows, const Threads& alone)
      : links_(links), image_(image), alone_(alone) {
    const auto floats = roomFor(links, rows);
    float* data = scratch<float>(Slot::kChain, sumOf(floats));
    for (size_t i = 0; i < links.size(); data += floats[i++]) held_[i].data = data;
  }

  // Each call for a link goes on where the last has ended, or further down.
  void compute(size_t index, int64_t first, int64_t last, Rows out, Rows residual) {
    const Link& link = links_[index];
    Window window = link.window;
    const auto [top, bottom] = window.y.inputsOf(first, last, link.height);
    Images in = image_;
    window.y.before = -window.y.input(first);
    window.y.outputs = last - first;
    if (index > 0) {
      in = hold(index - 1, top, bottom);
      window.y.before += top;
    }
    link.convolve({in, window, link.bias, {out, residual, link.epilogue}}, alone_);
  }

 private:
  // Rows of a link's output.
  struct Held {
    float* data = nullptr;
    int64_t top = 0;
    int64_t bottom = 0;
  };

  Images hold(size_t index, int64_t top, int64_t bottom) {
    const Link& link = links_[index];
    Held& held = held_[index];
    const int64_t pitch = link.rowFloats();
    const int64_t kept = std::max<int64_t>(held.bottom - top, 0);
    if (kept > 0 && top > held.top) {
      const float* from = held.data + (top - held.top) * pitch;
      std::copy(from, from + kept * pitch, held.data);
    }
    if (top + kept < bottom) {
      compute(index, top + kept, bottom, {held.data + kept * pitch, link.outputs}, {});
    }
    held = {held.data, top, bottom};
    return Images({held.data,
                   {1, link.outputs, bottom - top, link.window.x.outputs},
                   {0, 1, pitch, link.outputs}});
  }

  std::span<const Link> links_;
  Images image_;
  Threads alone_;
  std::array<Held, kMostLinks> held_;
};

Images imageOf(const Tensor& tensor, const Link& link, int64_t index) {
  Images image(tensor);
  if (image.height != link.height) image.rowStride = link.width * image.pixelStride;
  image.data = image.at(index, 0, 0);
  image.count = 1;
  image.height = link.height;
  image.width = link.width;
  return image;
}

}  // namespace

int64_t rowsAtATime(std::span<const Link> links) {
  const int64_t room = std::max(cacheFloats() / 4, int64_t{1} << 16);
  int64_t rows = 0;
  while (rows < links.back().window.y.outputs && sumOf(roomFor(links, rows + 1)) <= room) ++rows;
  return rows;
}

void convolveInChain(std::span<const Link> links, std::span<const Tensor> tensors,
                     const Threads& threads) {
  const int64_t height = links.back().window.y.outputs;
  const int64_t width = links.back().window.x.outputs;
  const Rows out = Rows::of(tensors[0]);
  const Rows residual = tensors.size() > 2 ? Rows::of(tensors[2]) : Rows();
  const int64_t most = std::max<int64_t>(rowsAtATime(links), 1);
  // The rows are counted through all images. Each task computes some of its neighbours' again.
  const int64_t rows = tensors[1].dims[0] * height;
  const int64_t tasks = std::min(rows, threads.count());
  threads.forEach(tasks, [&](int64_t task) {
    Bands parts(firstOfPart(rows, tasks, task), firstOfPart(rows, tasks, task + 1), height);
    while (const auto part = parts.next()) {
      Descent descent(links, imageOf(tensors[1], links[0], part->image), most, threads.alone());
      for (int64_t row = part->first, bands = ceilDiv(part->count(), most); bands > 0; --bands) {
        const int64_t count = (part->last - row) / bands;
        const int64_t pixel = (part->image * height + row) * width;
        descent.compute(links.size() - 1, row, row + count, out.from(pixel, 0),
                        residual.from(pixel, 0));
        row += count;
      }
    }
  });
}

}  // namespace graft::engine::cpu
