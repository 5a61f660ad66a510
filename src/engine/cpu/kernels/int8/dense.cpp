#include <cstring>
#include <numeric>
#include <optional>

#include "engine/cpu/kernels/amx_gemm.h"
#include "engine/cpu/kernels/int8/convolution.h"
#include "engine/cpu/kernels/int8/gemm.h"
#include "engine/cpu/kernels/int8/pack_inputs.h"

namespace graft::engine::cpu {
namespace {

// As many as make one vector of outputs, if that divides the groups.
int64_t groupsPerBundle(const Dims& dims, int64_t lanes) {
  int64_t count = std::clamp<int64_t>(lanes / dims[1], 1, dims[0]);
  while (dims[0] % count != 0) --count;
  return count;
}

// Outputs of one image that are packed at once: whole rows, or a part of one.
struct Block {
  int64_t image, top, rows, left, columns;
};

// The inputs of the block after this one that are new, with any other channels between them.
std::span<const std::byte> inputsAfter(const Int8Convolution& c, const Block& block) {
  const Images& in = c.in;
  const auto [y, x] = c.window;
  const bool byRows = y.outputs > 1;
  const int64_t stride = byRows ? in.rowStride : in.pixelStride;
  const WindowAxis& along = byRows ? y : x;
  const int64_t count = byRows ? block.rows : block.columns;
  const int64_t end = (byRows ? block.top : block.left) + count;
  const int64_t size = byRows ? in.height : in.width;
  const int64_t first = along.inputsOf(end - 1, end, size).second;
  const int64_t last = along.inputsOf(end, end + count, size).second;
  if (in.channelStride != 1 || stride <= 0 || last <= first + 1) return {};
  return {in.at<std::byte>(block.image, 0, 0) + first * stride,
          static_cast<size_t>((last - 1 - first) * stride)};
}

}  // namespace

bool IntegerWeights::fitsInt8() const {
  return std::ranges::all_of(numbers, [](int16_t w) { return w >= -128 && w <= 127; });
}

Int8Dense::Int8Dense(const IntegerWeights& weights, const Window& window, Int8Config config)
    : config_(weights.dims[0] > 1 && !weights.fitsInt8() ? Int8Config() : config),
      bundles_(weights.dims[0] / groupsPerBundle(weights.dims, config_.lanes)),
      inputs_(weights.dims[0] / bundles_ * weights.dims[4]),
      outputs_(weights.outputs() / bundles_),
      height_(window.y.taps),
      runs_(window.x.dilation == 1 ? 1 : window.x.taps),
      runSteps_(roundUp(window.x.taps / runs_ * ceilDiv(inputs_, config_.kr()), config_.unroll())),
      pixelBytes_(4 * ceilDiv(inputs_, config_.kr())) {
  const int64_t vectors = ceilDiv(outputs_, config_.lanes);
  const int64_t count = ceilDiv(vectors, config_.maxVectors);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = firstOfPart(vectors, count, i);
    panels_.push_back({first * config_.lanes, firstOfPart(vectors, count, i + 1) - first});
  }
  if (config_.kr() == 4 && !weights.fitsInt8()) {
    for (int64_t output = 0; output < outputs_; ++output) {
      shifts_.push_back(std::ranges::min(weights.of(output)) + 128);
    }
    shifts_.resize(vectors * config_.lanes);
    masks_.resize(roundUp(4 * runSteps_, kSlotBytes));
    for (int64_t tap = 0; tap < window.x.taps / runs_; ++tap) {
      std::fill_n(&masks_[tap * pixelBytes_], inputs_, 0xFF);
    }
  }
  pack(weights);
}

void Int8Dense::pack(const IntegerWeights& weights) {
  packed_ = AlignedBytes(bundles_ * bundleBytes());
  const Dims& d = weights.dims;
  const int64_t element = config_.elementBytes();
  const int64_t runTaps = d[3] / runs_;
  std::vector<int8_t> column(4 * steps());
  if (config_.inputOffset() != 0) compensation_.resize(weights.outputs() + config_.lanes);
  for (int64_t output = 0; output < weights.outputs(); ++output) {
    const int64_t own = output % outputs_;
    const int32_t shift = shifts_.empty() ? 0 : shifts_[output];
    const int16_t* from = weights.of(output).data();
    std::ranges::fill(column, 0);
    for (int64_t tap = 0; tap < d[2] * d[3]; ++tap, from += d[4]) {
      int8_t* to = &column[tap / runTaps * 4 * runSteps_ + tap % runTaps * pixelBytes_ +
                           own / d[1] * d[4] * element];
      if (element == 2) {
        std::memcpy(to, from, 2 * d[4]);
      } else {
        std::transform(from, from + d[4], to,
                       [&](int16_t w) { return static_cast<int8_t>(w - shift); });
      }
    }
    if (!compensation_.empty()) {
      compensation_[output] = static_cast<int32_t>(
          config_.inputOffset() * std::accumulate(column.begin(), column.end(), int64_t{0}));
    }
    const int64_t run = config_.columnSteps();
    const Panel& panel = std::ranges::upper_bound(panels_, own, {}, &Panel::column)[-1];
    std::byte* to = packed_.data() + output / outputs_ * bundleBytes() +
                    4 * (panel.column * steps() + (own - panel.column) * run);
    const int64_t pitch = 4 * panel.vectors * config_.lanes;
    for (int64_t k = 0, count = steps(); k < count; k += run) {
      std::memcpy(to + k * pitch, &column[4 * k], 4);
      if (run == 2) std::memcpy(to + k * pitch + 4, &column[4 * k + 4], 4);
    }
  }
}

// One thread's work on a block: it packs the inputs, and multiplies them with some panels.
class Int8Dense::Task {
 public:
  Task(const Int8Dense& layer, const Int8Convolution& c, const Block& block, int64_t bundle)
      : layer_(layer), c_(c), block_(block), bundle_(bundle) {
    packInputs();
  }

  // It prefetches `next` during the last panel.
  void multiply(std::span<const Panel> panels, std::span<const std::byte> next) const {
    const Int8Config& config = layer_.config_;
    const int64_t pixels = block_.rows * block_.columns;
    const int64_t firstPixel =
        block_.image * c_.window.pixels() + block_.top * c_.window.x.outputs + block_.left;
    auto* sums =
        scratch<int32_t>(Slot::kSums, kInt8Rows * config.maxVectors * config.lanes + pixels);
    int32_t* rowSums = sums + kInt8Rows * config.maxVectors * config.lanes;
    if (!layer_.shifts_.empty()) {
      sumRowsOfA(a_, slots_, layer_.masks_, config.inputOffset(), pixels, rowSums);
    }
    Compensated room;
    for (const Panel& panel : panels) {
      const int64_t width = panel.vectors * config.lanes;
      const int64_t first = bundle_ * layer_.outputs_ + panel.column;
      const int32_t* initial = initialSums(first, width, room);
      const std::span<const std::byte> wanted =
          &panel == &panels.back() ? next : bytesOf((&panel)[1]);
      const int64_t steps = layer_.steps() * ceilDiv(pixels, int8TileRows(config, panel.vectors));
      PrefetchCursor ahead{
          reinterpret_cast<uintptr_t>(wanted.empty() ? bytesOf(panel).data() : wanted.data()),
          static_cast<uintptr_t>(std::min(ceilDiv(std::ssize(wanted), steps), kLineBytes))};
      for (int64_t row = 0; row < pixels; row += kInt8Rows) {
        const int64_t m = std::min(kInt8Rows, pixels - row);
        int8Gemm(config, {a_ + row * kSlotBytes, offsets_, m, bytesOf(panel).data(), panel.vectors,
                          initial, sums, &ahead});
        if (!layer_.shifts_.empty()) {
          addOuterProduct(rowSums + row, &layer_.shifts_[first], m, width, sums);
        }
        requantise(c_.stage, {sums, width, kInt32}, c_.out.from(firstPixel + row, first), m, first,
                   std::min(width, layer_.outputs_ - panel.column));
      }
    }
  }

 private:
  // For the widest panel of a kernel that has an input offset.
  using Compensated = std::array<int32_t, 16>;

  const int32_t* initialSums(int64_t first, int64_t width, Compensated& room) const {
    if (layer_.compensation_.empty()) return c_.initial + first;
    for (int64_t i = 0; i < width; ++i) {  // it may wrap around, as the sums then do
      room.at(i) =
          static_cast<int32_t>(int64_t{c_.initial[first + i]} + layer_.compensation_[first + i]);
    }
    return room.data();
  }

  std::span<const std::byte> bytesOf(const Panel& panel) const {
    const int64_t column = 4 * layer_.steps();
    return layer_.bytes().subspan(bundle_ * layer_.bundleBytes() + panel.column * column,
                                  panel.vectors * layer_.config_.lanes * column);
  }

  // The rows that a filter row reads follow each other in each plane, so a tile may span several.
  // Filter rows that are whole strides apart share them. Returns the number of rows.
  int64_t placeRows(int32_t* firsts, int32_t* sources) const {
    const WindowAxis& y = c_.window.y;
    int64_t count = 0;
    std::fill_n(firsts, y.taps, -1);
    for (int64_t lead = 0; lead < y.taps; ++lead) {
      if (firsts[lead] >= 0) continue;
      int64_t done = 0;  // in strides below the lead
      for (int64_t tap = lead; tap < y.taps; ++tap) {
        if ((tap - lead) * y.dilation % y.stride != 0) continue;
        const int64_t below = (tap - lead) * y.dilation / y.stride;
        firsts[tap] = static_cast<int32_t>(count - std::max<int64_t>(done - below, 0));
        for (done = std::max(done, below); done < below + block_.rows; ++done) {
          sources[count++] = static_cast<int32_t>(y.input(block_.top + done, lead));
        }
      }
    }
    return count;
  }

  void packInputs() {
    const Int8Dense& l = layer_;
    const int64_t runSlots = ceilDiv(l.runSteps_, kSlotSteps);
    const int64_t slots = l.height_ * l.runs_ * runSlots;
    auto* offsets =
        scratch<int32_t>(Slot::kOffsets, l.steps() + slots + l.height_ * (block_.rows + 1));
    offsets_ = {offsets, static_cast<size_t>(l.steps())};
    slots_ = {offsets + l.steps(), static_cast<size_t>(slots)};
    int32_t* firsts = offsets + l.steps() + slots;
    int32_t* sources = firsts + l.height_;
    const int64_t rows = placeRows(firsts, sources);
    const int64_t rowBytes = block_.columns * kSlotBytes;
    const int64_t planeBytes = rows * rowBytes | kSlotBytes;  // odd, against cache set conflicts
    const int64_t bytes = l.runs_ * runSlots * planeBytes + kInt8Rows * kSlotBytes;
    if (bytes > INT32_MAX) fail("its window is too large");
    a_ = scratch<uint8_t>(Slot::kInputs, bytes);
    for (int64_t tap = 0, slot = 0; tap < l.height_; ++tap) {
      for (int64_t plane = 0; plane < l.runs_ * runSlots; ++plane) {
        const auto start = static_cast<int32_t>(plane * planeBytes + firsts[tap] * rowBytes);
        slots_[slot++] = start;
        const int64_t steps = std::min(kSlotSteps, l.runSteps_ - plane % runSlots * kSlotSteps);
        for (int32_t k = 0; k < steps; ++k) *offsets++ = start + 4 * k;
      }
    }
    Images in = c_.in;
    in.data = in.at<uint8_t>(block_.image, 0, 0) + bundle_ * l.inputs_ * in.channelStride;
    in.channels = l.inputs_;
    const InputPacking packing{in,
                               c_.padding + bundle_ * l.inputs_,
                               c_.window.x,
                               block_.left,
                               block_.columns,
                               l.config_.elementBytes(),
                               l.config_.inputOffset(),
                               l.pixelBytes_,
                               l.runs_,
                               runSlots,
                               planeBytes};
    for (int64_t row = 0; row < rows; ++row) {
      packInputRow(packing, sources[row], a_ + row * rowBytes);
    }
  }

  const Int8Dense& layer_;
  const Int8Convolution& c_;
  Block block_;
  int64_t bundle_;
  uint8_t* a_ = nullptr;
  std::span<int32_t> offsets_;
  std::span<int32_t> slots_;
};

// A block's packed inputs stay in L2 while all weights pass. With few weights, smaller blocks keep
// more in L1.
void Int8Dense::run(const Int8Convolution& c, const Threads& threads) const {
  const auto [y, x] = c.window;
  const int64_t pixelBytes =
      runs_ * roundUp(4 * runSteps_, kSlotBytes) * std::min(y.stride, y.taps);
  const int64_t room = std::clamp<int64_t>(2 * bundleBytes(), y.taps > 1 ? 1 << 16 : 1 << 14,
                                           cpuProfile().l2Bytes / 2);
  const int64_t pixels = std::max(room / pixelBytes, kInt8Rows);
  const bool byRows = y.outputs > 1;
  const int64_t unit = byRows ? 1 : kInt8Rows / 2;
  const int64_t units = byRows ? y.outputs : ceilDiv(x.outputs, unit);
  int64_t blocks =
      ceilDiv(units, byRows ? std::max(pixels / x.outputs, 2 * (y.taps - 1) / y.stride + 1)
                            : pixels / unit);
  // More tasks come from whichever is larger: the inputs, or the weights.
  const int64_t all = c.in.count * bundles_;
  const int64_t wanted = ceilDiv(
      threads.tasksFor(all * c.window.pixels() * std::ssize(panels_), 2 * steps() + 16), all);
  int64_t parts = 1;
  if (bundleBytes() > c.window.pixels() * pixelBytes) {
    parts = std::min(ceilDiv(std::min(wanted, threads.count()), blocks), std::ssize(panels_));
  } else if (wanted > 1) {
    blocks =
        std::min(roundUp(std::max(blocks, std::min(wanted, units / 4)), threads.count()), units);
  }
  const int64_t tasks = all * blocks * parts;
  threads.split(tasks, wanted > 1 || all > 1 ? 1 << 14 : 0, [&](int64_t begin, int64_t end) {
    std::optional<AmxTiles> tiles;
    if (config_.dot == Int8Config::Dot::kAmx) tiles.emplace(false);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts;
      const int64_t index = task / parts / bundles_;
      const int64_t first = unit * firstOfPart(units, blocks, index % blocks);
      const int64_t last = unit * firstOfPart(units, blocks, index % blocks + 1);
      const Block block =
          byRows ? Block{index / blocks, first, last - first, 0, x.outputs}
                 : Block{index / blocks, 0, 1, first, std::min(last, x.outputs) - first};
      const int64_t firstPanel = firstOfPart(std::ssize(panels_), parts, part);
      const int64_t lastPanel = firstOfPart(std::ssize(panels_), parts, part + 1);
      const int64_t later = std::ssize(c.laterWeights);
      const int64_t share = firstOfPart(later, tasks, task);
      Task(*this, c, block, task / parts % bundles_)
          .multiply(std::span(panels_).subspan(firstPanel, lastPanel - firstPanel),
                    later == 0 ? inputsAfter(c, block)
                               : c.laterWeights.subspan(
                                     share, firstOfPart(later, tasks, task + 1) - share));
    }
  });
}

}  // namespace graft::engine::cpu
