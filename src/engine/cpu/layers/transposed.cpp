// Transposed convolution by sub-pixel decomposition. Along an axis of stride s, the positions of
// the padded output fall into cells of s phases. Without a dilation, phase r of cell q is the sum
// of input q - t times tap r + s t. So an ordinary convolution with a channel for each phase gives
// the cells, and copies interleave them.
#include <functional>
#include <numeric>

#include "engine/cpu/layers/method.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// Phases of one axis that one convolution computes. The first takes the taps tap + t * tapStep, on
// the inputs q - lag - t * dilation, and each later one the taps after those.
struct Phases {
  /// With the taps from `first` on that fall on one phase.
  static Phases of(const WindowAxis& s, int64_t first, int64_t count) {
    const int64_t common = std::gcd(s.stride, s.dilation);
    return {.first = first * s.dilation % s.stride,
            .count = count,
            .tap = first,
            .taps = ceilDiv(s.taps - first, s.stride / common),
            .tapStep = s.stride / common,
            .lag = first * s.dilation / s.stride,
            .dilation = s.dilation / common};
  }

  int64_t first, count;
  int64_t tap, taps, tapStep;
  int64_t lag, dilation;
};

using Cut = std::vector<Phases>;

// Those that some tap falls on. The others are the bias alone.
int64_t phasesWithTaps(const WindowAxis& s) {
  return std::min(s.taps, s.stride / std::gcd(s.stride, s.dilation));
}

bool leavesGaps(const Window& w) {
  return phasesWithTaps(w.y) < w.y.stride || phasesWithTaps(w.x) < w.x.stride;
}

bool interleaves(const Window& w) { return w.y.stride > 1 || w.x.stride > 1; }

// The last phases may have one tap less. They either get a weight of 0 there, or stand apart.
std::vector<Cut> cutsOf(const WindowAxis& s) {
  const int64_t phases = phasesWithTaps(s);
  if (s.dilation > 1) {
    Cut each;
    while (std::ssize(each) < phases) each.push_back(Phases::of(s, std::ssize(each), 1));
    return {each};
  }
  const Cut together = {Phases::of(s, 0, phases)};
  const int64_t longer = s.taps % phases;
  if (longer == 0) return {together};
  return {together, {Phases::of(s, 0, longer), Phases::of(s, longer, phases - longer)}};
}

// The FMA lanes of one K step of a GEMM. With one vector per row, it is bound by loads.
int64_t denseLanes(int64_t columns) {
  return std::max(roundUp(columns, vectorFloats()), 2 * vectorFloats());
}

struct Cuts {
  Cut down;
  Cut across;
  /// For each number of the input.
  int64_t lanes = INT64_MAX;
};

Cuts cheapestCuts(const FilterShape& shape, const Window& window, int64_t (*lanesFor)(int64_t)) {
  Cuts best;
  for (const Cut& down : cutsOf(window.y)) {
    for (const Cut& across : cutsOf(window.x)) {
      int64_t lanes = 0;
      for (const Phases& y : down) {
        for (const Phases& x : across) {
          lanes += y.taps * x.taps * lanesFor(y.count * x.count * shape.view.dims[1]);
        }
      }
      if (lanes < best.lanes) best = {down, across, lanes};
    }
  }
  return best;
}

// The cost of col2im, as Cuts::lanes. The GEMM's results are stored, so they must be few beside the
// input, and more than two for each input count double. Adding one vector of them costs about eight
// FMAs.
int64_t scatteringLanes(const FilterShape& shape, const Window& window) {
  const int64_t outputs = shape.view.dims[1];
  const int64_t inputs = shape.view.dims[4];
  const int64_t sums = window.taps() * 8 * roundUp(outputs, vectorFloats());
  const int64_t stored = window.taps() * outputs;
  if (stored > 4 * inputs) return INT64_MAX;
  return (denseLanes(stored) + sums / inputs) * (stored > 2 * inputs ? 2 : 1);
}

// Within a group, the outputs go by phase and then by channel.
Weights weightsOfPhases(const Weights& weights, const Phases& y, const Phases& x) {
  const Dims& d = weights.shape().view.dims;
  const int64_t phases = y.count * x.count;
  const View view = View::plain({d[0], phases * d[1], y.taps, x.taps, d[4]});
  std::vector<float> numbers(view.dims.count());
  std::vector<float> bias(d[0] * phases * d[1]);
  float* line = numbers.data();
  for (int64_t column = 0; column < std::ssize(bias); ++column) {
    const int64_t output = column / (phases * d[1]) * d[1] + column % d[1];
    const int64_t phase = column / d[1] % phases;
    bias[column] = weights.bias()[output];
    for (int64_t tap = y.taps * x.taps - 1; tap >= 0; --tap, line += d[4]) {
      const int64_t row = y.tap + phase / x.count + tap / x.taps * y.tapStep;
      const int64_t place = x.tap + phase % x.count + tap % x.taps * x.tapStep;
      if (row < d[2] && place < d[3]) weights.writeLine(output, row * d[3] + place, line);
    }
  }
  Weights result(Constant(view.dims, numbers), {view, 4, -3});
  result.fold(std::array{1.0F}, bias);
  return result;
}

// Cells of which the output has the same phases.
struct Run {
  int64_t cell;
  int64_t cells;
  int64_t phase;
  int64_t phases;
  /// Where the first of them goes.
  int64_t output;
};

// What the output has of some phases, along one axis. Its first and last cell may be cropped.
struct Cells {
  Cells(const WindowAxis& transposed, const Phases& own, int64_t inputs) {
    const int64_t stride = transposed.stride;
    const int64_t low = transposed.before - own.first;
    const int64_t high = low + transposed.outputs;
    const int64_t first = ceilDiv(std::max<int64_t>(low - own.count + 1, 0), stride);
    const int64_t last = ceilDiv(std::max<int64_t>(high, 0), stride);
    const int64_t reach = own.lag + (own.taps - 1) * own.dilation;
    const int64_t start = std::min(first, reach);  // no kernel takes a negative padding
    along = {.taps = own.taps,
             .dilation = own.dilation,
             .before = reach - start,
             .after = last - own.lag - inputs,
             .outputs = last - start};
    for (int64_t cell = first; cell < last; cell += runs.back().cells) {
      const int64_t begin = std::max<int64_t>(low - cell * stride, 0);
      const int64_t count = std::min(high - cell * stride, own.count) - begin;
      const int64_t cells = count < own.count ? 1 : (high - own.count) / stride + 1 - cell;
      runs.push_back({cell - start, cells, begin, count, cell * stride + begin - low});
    }
  }

  WindowAxis along;
  std::vector<Run> runs;
};

// The layer's output, with the channels as its last axis.
View byPixels(const Layer& layer) {
  return layer.writesPlanes() ? layer.out.transposed(channelsLastOrder()) : layer.out;
}

class Transposed : public Method {
 public:
  using Maker = std::function<std::unique_ptr<Method>(const Weights&)>;

  Transposed(const Weights& weights, const Cuts& cuts, const Maker& make)
      : groups_(weights.shape().groups()), bias_({weights.shape().outputs()}, weights.bias()) {
    for (const Phases& y : cuts.down) {
      for (const Phases& x : cuts.across) {
        parts_.push_back({y, x, make(weightsOfPhases(weights, y, x))});
      }
    }
  }

  bool takesResidual() const override { return false; }

  void add(Planner& p, Layer layer) const override {
    if (leavesGaps(layer.window)) {
      p.copy(byPixels(layer),
             elementWise(p, Operation::kIdentity, {p.viewOf(bias_)}, layer.epilogue));
    }
    for (const Part& part : parts_) addPart(p, layer, part);
  }

 private:
  struct Part {
    Phases y;
    Phases x;
    std::unique_ptr<Method> method;
  };

  void addPart(Planner& p, const Layer& layer, const Part& part) const {
    const Dims& in = layer.x.dims;
    const Cells y(layer.window.y, part.y, in[2]);
    const Cells x(layer.window.x, part.x, in[3]);
    if (y.runs.empty() || x.runs.empty()) return;
    Layer plain = layer;
    plain.window = {y.along, x.along};
    if (!interleaves(layer.window) && plain.window.pixels() == layer.window.pixels()) {
      return part.method->add(p, plain);
    }
    const int64_t outputs = byPixels(layer).dims[-1] / groups_;
    const Dims order = layer.writesPlanes() ? Dims{0, 3, 4, 5, 6, 1, 2} : plainOrder(7);
    const View cells = p.fresh(
        {in[0], y.along.outputs, x.along.outputs, groups_, part.y.count, part.x.count, outputs},
        order);
    const int64_t channels = cells.dims.part(3, 7).count();
    plain.out =
        p.reshaped(cells.transposed(order),
                   layer.writesPlanes() ? Dims{in[0], channels, y.along.outputs, x.along.outputs}
                                        : Dims{cells.dims.part(0, 3).count(), channels});
    part.method->add(p, plain);
    const View out = p.reshaped(
        byPixels(layer), {in[0], layer.window.y.outputs, layer.window.x.outputs, groups_, outputs});
    const Dims& s = out.strides;
    for (const Run& rows : y.runs) {
      for (const Run& columns : x.runs) {
        const View from = cells.sliced(1, rows.cell, rows.cells)
                              .sliced(2, columns.cell, columns.cells)
                              .sliced(4, rows.phase, rows.phases)
                              .sliced(5, columns.phase, columns.phases);
        p.copy({out.buffer,
                out.offset + rows.output * s[1] + columns.output * s[2],
                from.dims,
                {s[0], layer.window.y.stride * s[1], layer.window.x.stride * s[2], s[3], s[1], s[2],
                 s[4]}},
               from);
      }
    }
  }

  int64_t groups_;
  Constant bias_;
  std::vector<Part> parts_;
};

class TransposedNchw final : public Transposed {
 public:
  TransposedNchw(const Weights& weights, const Cuts& cuts)
      : Transposed(weights, cuts, makeNchw), outputs_(weights.shape().outputs()) {}

  // Each part needs more than a vector of cells in a row. With less than two, the GEMM convolution
  // is faster if the phases fill its vectors.
  Result resultOfPlanes(const Window& window, bool leavesEngine) const override {
    const int64_t cells = window.x.outputs / window.x.stride;
    const int64_t columns = outputs_ * window.y.stride * window.x.stride;
    const int64_t lanes = vectorFloats();
    const bool wide = cells >= 2 * lanes || (cells > lanes && columns < 2 * lanes);
    return wide && (outputs_ <= kFewChannels || leavesEngine) ? Result::kPlanes : Result::kNone;
  }

 private:
  int64_t outputs_;
};

}  // namespace

std::unique_ptr<Method> makeTransposed(const Weights& weights, const Window& window,
                                       const KernelOptions& options) {
  if (suitsDepthwise(weights.shape()) && interleaves(window) && !leavesGaps(window)) {
    return makeDepthwise(weights);
  }
  const Cuts cuts = cheapestCuts(weights.shape(), window, denseLanes);
  if (scatteringLanes(weights.shape(), window) < cuts.lanes) return makeCol2Im(weights, options);
  return std::make_unique<Transposed>(weights, cuts, [&](const Weights& own) {
    return suitsDepthwise(own.shape()) ? makeDepthwise(own) : makeDense(own, options);
  });
}

bool transposedRepaysPlanes(const FilterShape& shape, const Window& window) {
  return cheapestCuts(shape, window, nchwLanes).lanes + kCopyLanes <
         std::min(cheapestCuts(shape, window, denseLanes).lanes, scatteringLanes(shape, window));
}

std::unique_ptr<Method> makeTransposedNchw(const Weights& weights, const Window& window) {
  return std::make_unique<TransposedNchw>(weights,
                                          cheapestCuts(weights.shape(), window, nchwLanes));
}

}  // namespace graft::engine::cpu
