#include "engine/cpu/ops/filter.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

using Algorithm = Choices::Algorithm;
using Bf16 = Choices::Bf16;

// The tensors of a layer's step are its output as a matrix, its input, and perhaps a residual.
Destination destinationOf(std::span<const Tensor> t, const Epilogue& epilogue) {
  return {Rows::of(t[0]), t.size() > 2 ? Rows::of(t[2]) : Rows(), epilogue};
}

// With a row for each pixel; `order` ends with the axis of the channels.
View matrixOf(Planner& p, const View& tensor, const Dims& order) {
  const View moved = tensor.transposed(order);
  const Dims dims = {moved.dims.part(0, moved.rank() - 1).count(), moved.dims[-1]};
  const std::optional<View> same = moved.reshaped(dims);
  return same && same->isDenseAlong(1)
             ? *same
             : p.reshaped(p.arranged(moved, plainOrder(moved.rank())), dims);
}

// Each float of the result holds two channels.
View narrowed(Planner& p, const View& x) {
  const View out =
      p.fresh({x.dims[0], ceilDiv(x.dims[1], 2), x.dims[2], x.dims[3]}, channelsLastOrder());
  p.add({"to bfloat16", 0,
         [](std::span<const Tensor> t, const Threads& threads) {
           const int64_t length = t[1].dims[1];
           threads.split(t[0].dims[0], length / 4 + 1, [&](int64_t first, int64_t last) {
             narrow(Rows::of(t[1]).from(first, 0), Rows::of(t[0]).from(first, 0), last - first,
                    length);
           });
         }},
        {matrixOf(p, out, channelsLastOrder()), matrixOf(p, x, channelsLastOrder())});
  return out;
}

// Groups with fewer outputs than a vector has lanes are computed several at a time.
int64_t groupsToJoin(int64_t groups, int64_t outputs) {
  int64_t count = std::clamp<int64_t>(vectorFloats() / outputs, 1, groups);
  while (groups % count != 0) --count;
  return count;
}

bool isAll(std::span<const int64_t> numbers, int64_t wanted) {
  return std::ranges::count(numbers, wanted) == std::ssize(numbers);
}

}  // namespace

Affine affineOfNorm(const Node& node, const std::array<const Constant*, 4>& inputs) {
  const auto [scale, bias, mean, variance] = inputs;
  Affine affine{{scale->floats().begin(), scale->floats().end()},
                {bias->floats().begin(), bias->floats().end()}};
  for (const Constant* input : inputs) {
    if (input->count() != scale->count()) fail("its statistics differ in size");
  }
  for (size_t i = 0; i < affine.scale.size(); ++i) {
    affine.scale[i] /= std::sqrt(variance->floats()[i] + node.real("epsilon", 1e-5F));
    affine.shift[i] -= mean->floats()[i] * affine.scale[i];
  }
  return affine;
}

Filter::Filter(Constant weights, const Form& form) : weights_(std::move(weights)), form_(form) {
  if (form.view.dims.count() == 0) fail("its weights are empty");
  affine_ = {std::vector<float>(outputs(), 1), std::vector<float>(outputs(), 0)};
}

void Filter::fold(std::span<const float> scale, std::span<const float> shift) {
  for (const auto numbers : {scale, shift}) {
    if (numbers.size() != 1 && std::ssize(numbers) != outputs()) {
      fail("it has ", numbers.size(), " biases for ", outputs(), " channels");
    }
  }
  for (size_t i = 0; i < affine_.scale.size(); ++i) {
    affine_.scale[i] *= scale[i % scale.size()];
    affine_.shift[i] = affine_.shift[i] * scale[i % scale.size()] + shift[i % shift.size()];
  }
}

Filter::Route Filter::routeFor(const Node& node) const {
  if (choices_.algorithm == Algorithm::kOneDnn || choices_.bf16 == Bf16::kTiles)
    return Route::kOneDnn;
  if (form_.transposed) {
    // Where windows lie side by side, each input pixel alone gives a patch of the output.
    const int64_t axes = form_.rank - 2;
    const bool patches = groups() == 1 && perAxis(node, "strides", axes, 1) == taps() &&
                         isAll(node.integers("dilations"), 1) && isAll(node.integers("pads"), 0) &&
                         isAll(node.integers("output_padding"), 0);
    return patches ? Route::kPatches : Route::kOneDnn;
  }
  if (groups() > 1 && inputs() == groups() && outputs() == groups()) return Route::kDepthwise;
  return Route::kDense;
}

// An output channel's weights for one tap, with what was folded into them.
void Filter::writeLine(int64_t output, int64_t tap, float* to) const {
  const Dims& d = form_.view.dims;
  const Dims& s = form_.view.strides;
  const float* from = weights_.value().floats().data() + output / d[1] * s[0] +
                      output % d[1] * s[1] + tap / d[3] * s[2] + tap % d[3] * s[3];
  const float factor = affine_.scale[output];
  const int64_t step = s[4];
  for (int64_t i = 0, length = d[4]; i < length; ++i) to[i] = from[i * step] * factor;
}

// As [outputs, taps, inputs of a group].
std::vector<float> Filter::allLines() const {
  const int64_t window = taps().count();
  std::vector<float> lines(form_.view.dims.count());
  for (int64_t i = 0; i < outputs() * window; ++i)
    writeLine(i / window, i % window, &lines[i * form_.view.dims[4]]);
  return lines;
}

// For patches, each tap has columns of its own. In groups that are joined, an output has weights of
// 0 for the inputs of the others.
void Filter::packDense() {
  const bool patches = route_ == Route::kPatches;
  const int64_t joined = groupsToJoin(groups(), outputs() / groups());
  const int64_t count = groups() / joined;
  const int64_t window = patches ? 1 : taps().count();
  const int64_t channels = inputs() / count;
  const int64_t columns = outputs() / count * taps().count() / window;
  const int64_t pairs = ceilDiv(channels, 2);
  if (choices_.bf16 == Bf16::kNone || (window == 9 && !choices_.forceBf16))
    floats_ = Matrices(count, window * channels, columns);
  if (choices_.bf16 != Bf16::kNone) halves_ = Matrices(1, window * pairs, columns);
  const int64_t padded = roundUp(columns, vectorFloats());
  const int64_t width = panelColumns();
  bias_ = Floats(count * padded);
  const Floats lines(width * window * channels);
  const Floats narrowLines(halves_.count * width * window * pairs);
  for (int64_t group = 0; group < count; ++group) {
    for (int64_t first = 0; first < columns; first += width) {
      if (joined > 1) std::fill_n(lines.data(), lines.size(), 0.0F);
      for (int64_t column = first; column < std::min(first + width, columns); ++column) {
        const int64_t output = (group * columns + column) % outputs();
        float* to = lines.data() + (column - first) * window * channels +
                    output / form_.view.dims[1] % joined * form_.view.dims[4];
        for (int64_t tap = 0; tap < window; ++tap)
          writeLine(output, patches ? column / outputs() : tap, to + tap * channels);
        bias_.data()[group * padded + column] = affine_.shift[output];
      }
      if (floats_.count > 0) floats_[group].part(first, width).pack(lines.data(), 1, floats_.depth);
      if (halves_.count == 0) continue;
      narrow({lines.data(), channels}, {narrowLines.data(), pairs}, width * window, channels);
      halves_[0].part(first, width).pack(narrowLines.data(), 1, halves_.depth);
    }
  }
}

void Filter::pack(const Node& node, const Choices& choices) {
  choices_ = choices;
  if (!node.bf16 || groups() > 1 || form_.transposed) choices_.bf16 = Bf16::kNone;
  if (choices_.bf16 == Bf16::kTiles && inputs() % 2 != 0) choices_.bf16 = Bf16::kNone;
  route_ = routeFor(node);
  const int64_t window = taps().count();
  if (route_ == Route::kPatches || route_ == Route::kDense) {
    packDense();
  } else if (route_ == Route::kDepthwise) {
    const int64_t padded = roundUp(outputs(), vectorFloats());
    const std::vector<float> scaled = allLines();
    depthwise_ = Floats(window * padded);
    for (int64_t i = 0; i < std::ssize(scaled); ++i)
      depthwise_.data()[i % window * padded + i / window] = scaled[i];
    bias_ = Floats(padded);
    std::ranges::copy(affine_.shift, bias_.data());
  } else {
    library_ = std::make_unique<onednn::Weights>(form_.view.dims, allLines(), affine_.shift,
                                                 form_.transposed, choices_.bf16 == Bf16::kTiles);
  }
  weights_.reset();
  affine_ = {};
}

// By an estimate of the cycles, so that a model gives the same numbers in every process.
bool Filter::prefersWinograd(int64_t images, const Window& window) const {
  if (!suitsWinograd(window) || groups() > 1 || floats_.count == 0 ||
      choices_.algorithm == Algorithm::kDirect)
    return false;
  if (choices_.algorithm == Algorithm::kWinograd) return true;
  const auto lanes = static_cast<double>(vectorFloats());
  const auto in = static_cast<double>(inputs());
  const auto out = static_cast<double>(roundUp(outputs(), vectorFloats()));
  const auto points = static_cast<double>(winogradPoints(window.x.stride));
  const auto tiles =
      static_cast<double>(images * winogradTiles(window.y) * winogradTiles(window.x));
  // A core does two multiply-adds of vectors in a cycle, and loses a few at each end of a sum.
  const auto cyclesFor = [&](double depth, double pieces) {
    return (depth + 5 * pieces) * out / (2 * lanes);
  };
  const double product = cyclesFor(in, 1);
  const double direct =
      static_cast<double>(images * window.pixels()) *
      cyclesFor(halves_.count > 0 ? 4.5 * in : 9 * in, inputs() <= kMostJoined ? 3 : 9);
  const double products = std::max(tiles, 4.0) * points * product;
  const double transforms = 5.5 * tiles * points * (std::ceil(in / lanes) + out / lanes);
  // The weights come from memory in about the time that 16 tiles take, and mostly meanwhile.
  const double fetching = 16 * 36 * product;
  const double cycles =
      std::max(products, fetching) + std::min(products, fetching) / 4 + transforms;
  return cycles + fetching / 2 < direct;  // a slight gain is not worth four times the memory
}

// The direct way's weights go if no batch size would use them.
bool Filter::takesWinograd(int64_t images, const Window& window) const {
  const std::scoped_lock lock(mutex_);
  if (winograd_.count > 0 && floats_.count == 0) return true;
  if (!prefersWinograd(images, window)) {
    usedDirectly_ = true;
    return false;
  }
  if (winograd_.count == 0) {
    winograd_ = winogradWeights(floats_[0], window.x.stride);
    if (choices_.fixedImages && !usedDirectly_ && prefersWinograd(1, window)) floats_ = {};
  }
  return true;
}

Work Filter::denseWork(Planner& p, View& x, const Window& window, const Epilogue& epilogue) const {
  const auto layerOf = [this, window, epilogue](std::span<const Tensor> t) {
    return Convolution{Images(t[1]), window, bias_.data(), destinationOf(t, epilogue)};
  };
  if (route_ == Route::kDepthwise) {
    return {"depthwise", 0, [=, this](std::span<const Tensor> t, const Threads& threads) {
              convolveDepthwise(layerOf(t), depthwise_.data(), threads);
            }};
  }
  if (takesWinograd(x.dims[0], window)) {
    return {"Winograd", 0,
            [=, this](std::span<const Tensor> t, const Threads& threads) {
              convolveByWinograd(layerOf(t), winograd_, threads);
            },
            true, winograd_.all()};
  }
  const bool half = halves_.count > 0;
  const Arithmetic narrow =
      choices_.bf16 == Bf16::kVectors ? Arithmetic::kBf16 : Arithmetic::kBf16Emulated;
  if (half) x = narrowed(p, x);
  const Matrices& weights = half ? halves_ : floats_;
  const auto ahead = std::make_shared<std::span<const float>>();
  return {half ? "direct, bfloat16" : "direct",
          0,
          [=, &weights](std::span<const Tensor> t, const Threads& threads) {
            Convolution layer = layerOf(t);
            layer.ahead = *ahead;
            convolveDirectly(layer, weights, half ? narrow : Arithmetic::kFloat, threads);
          },
          true,
          weights.all(),
          ahead};
}

// `rows` has the output and perhaps a residual.
void Filter::addLayer(Planner& p, View x, Window window, std::vector<View> rows,
                      const Epilogue& epilogue) const {
  // Where each output reads its own pixel alone, all pixels of an image are one row.
  const auto isPoint = [](const Slide& s) {
    return s.taps == 1 && s.stride == 1 && s.before + s.after == 0;
  };
  const int64_t pixels = window.pixels();
  const bool pointwise = isPoint(window.y) && isPoint(window.x) && route_ != Route::kDepthwise;
  if (const auto row =
          pointwise ? x.transposed(channelsLastOrder()).reshaped({x.dims[0], 1, pixels, x.dims[1]})
                    : std::nullopt) {
    x = row->transposed({0, 3, 1, 2});
    window = {{.outputs = 1}, {.outputs = pixels}};
  }
  Work work = denseWork(p, x, window, epilogue);
  work.flops = 2 * static_cast<double>(rows[0].dims.count()) *
               static_cast<double>(window.taps() * form_.view.dims[4]);
  rows.insert(rows.begin() + 1, x);
  p.add(std::move(work), std::move(rows));
}

void Filter::addPatches(Planner& p, const View& x, const View& out,
                        const Epilogue& epilogue) const {
  const Dims& d = x.dims;
  const View patches = p.fresh({d[0], d[2], d[3], taps()[0], taps()[1], outputs()}, plainOrder(6));
  addLayer(p, x, {{.outputs = d[2]}, {.outputs = d[3]}},
           {p.reshaped(patches, {d[0] * d[2] * d[3], taps().count() * outputs()})}, epilogue);
  const View pixels = p.reshaped(out, {d[0], d[2], taps()[0], d[3], taps()[1], outputs()});
  p.copy(pixels, patches.transposed({0, 1, 3, 2, 4, 5}));
}

// oneDNN is fast on dense tensors alone. Seen as one axis, they cannot move into a Concat's output.
void Filter::addOneDnn(Planner& p, View x, const Window& window, std::vector<View> rows,
                       const Epilogue& epilogue) const {
  const Dims in = x.dims;
  const Dims matrix = rows[0].dims;
  if (choices_.bf16 == Bf16::kTiles) x = narrowed(p, x);
  View dense = View::dense(x.dims, channelsLastOrder());
  dense.offset = x.offset;
  if (!x.liesAs(dense)) x = p.arranged(x, channelsLastOrder());
  const std::shared_ptr<const onednn::Convolution> layer =
      library_->prepare(in, window, p.threads());
  const double pixels = form_.transposed ? static_cast<double>(in[0] * in[2] * in[3])
                                         : static_cast<double>(matrix[0]);
  rows[0] = p.reshaped(rows[0], {matrix.count()});
  rows.insert(rows.begin() + 1, p.reshaped(x.transposed(channelsLastOrder()), {x.dims.count()}));
  p.add({"oneDNN " + layer->method(), 2 * pixels * static_cast<double>(form_.view.dims.count()),
         [layer, epilogue, matrix](std::span<const Tensor> t, const Threads& threads) {
           layer->run(t[1].data, t[0].data, threads);
           const Rows out{t[0].data, matrix[1]};
           const Rows residual = destinationOf(t, epilogue).residual;
           if (epilogue.isIdentity()) return;
           threads.split(matrix[0], matrix[1], [&](int64_t first, int64_t last) {
             finish(epilogue, out.from(first, 0), residual.from(first, 0), out.from(first, 0),
                    last - first, matrix[1]);
           });
         },
         false},
        std::move(rows));
}

View Filter::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                   const Dims& order) const {
  if (x.dims[1] != inputs())
    fail("its input has ", x.dims[1], " channels, and its weights take ", inputs());
  const Node& node = p.node();
  const View out = p.fresh(dims, order);
  std::vector<View> rows = {matrixOf(p, out, order)};
  Epilogue epilogue = node.epilogue;
  std::optional<View> residual;
  if (node.residual != kAbsent) residual = p.viewOf(node.residual);
  const bool before = epilogue.residual == Epilogue::Residual::kBefore;
  // A residual that broadcasts takes a step of its own.
  const bool apart = residual && (residual->dims != dims || route_ == Route::kPatches);
  if (apart) epilogue.residual = Epilogue::Residual::kNone;
  if (residual && !apart) rows.push_back(matrixOf(p, *residual, order));
  const Epilogue own = apart && before ? Epilogue() : epilogue;
  if (dims.count() > 0) {
    if (x.dims.count() == 0) fail("its input has the shape ", x.dims.shape());
    if (route_ == Route::kPatches) {
      addPatches(p, x, rows[0], own);
    } else if (route_ == Route::kOneDnn) {
      addOneDnn(p, x, window, rows, own);
    } else {
      addLayer(p, x, window, rows, own);
    }
  }
  return apart ? combined(p, Operation::kAdd, {out, *residual}, before ? epilogue : Epilogue())
               : out;
}

}  // namespace graft::engine::cpu
