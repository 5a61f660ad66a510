#include "engine/cpu/layers/int8.h"

#include <numeric>

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

constexpr int64_t kSlack = 16;  // for the last vector

std::variant<Int8Dense, Int8Depthwise> kernelFor(const IntegerWeights& weights,
                                                 const Window& window,
                                                 const KernelOptions& options) {
  const Int8Config vectors = options.widensInt8 ? Int8Config() : Int8Config::vectors();
  if (weights.dims[0] > 1 && weights.dims[1] == 1 && weights.dims[4] == 1) {
    return Int8Depthwise(weights, window, vectors);
  }
  const bool hasAmx = cpuProfile().hasInt8Tiles && !options.widensInt8;
  const bool onTiles = hasAmx || options.algorithm == KernelOptions::Algorithm::kAmx;
  return Int8Dense(weights, window, onTiles ? Int8Config::amx(!hasAmx) : vectors);
}

uint8_t asUint8(float zero, ElementType type) {
  return static_cast<uint8_t>(zero + (type == kInt8 ? 128.0F : 0.0F));
}

}  // namespace

Int8Layer::Int8Layer(const Weights& weights, const Window& window, const Node& node,
                     const KernelOptions& options)
    : Int8Layer({weights.shape().view.dims, weights.integers()}, weights, window, node, options) {}

Int8Layer::Int8Layer(const IntegerWeights& integers, const Weights& weights, const Window& window,
                     const Node& node, const KernelOptions& options)
    : shape_(weights.shape()),
      kernel_(kernelFor(integers, window, options)),
      scale_(weights.integerScales()),
      bias_(weights.bias()),
      initial_(shape_.outputs() + kSlack),
      padding_(shape_.inputs(), 1) {
  const std::optional<Quantiser>& input = node.ends.input;
  for (size_t i = 0; input && i < padding_.size(); ++i) {
    padding_[i] = asUint8(input->zero[i % input->zero.size()], input->type);
  }
  const int64_t length = integers.dims[4];
  for (int64_t output = 0; output < shape_.outputs(); ++output) {
    const int64_t first = output / integers.dims[1] * length;
    const std::span<const int16_t> own = integers.of(output);
    for (const int16_t* tap = own.data(); tap < own.data() + own.size(); tap += length) {
      initial_[output] -= std::inner_product(tap, tap + length, &padding_[first], 0);
    }
    if (input) scale_[output] *= input->scale[first % input->scale.size()];
  }
}

View Int8Layer::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                      const Dims& order) const {
  const Node& node = p.node();
  if (!isByte(x.type)) fail("its input is not 8-bit");
  const ElementType type = isReal(node.resultType) ? kFloat32 : node.resultType;
  const std::optional<View> residual =
      node.residual == kAbsent ? std::nullopt : std::optional(p.viewOf(node.residual));
  QuantisedEnds ends = node.ends;
  ends.input.reset();
  // A residual that broadcasts takes a step of its own, with what follows it.
  const bool apart = residual && residual->dims != dims;
  const View out = p.fresh(dims, order, apart ? kFloat32 : type);
  Layer layer{.x = x, .window = window, .out = matrixOf(p, out, order)};
  if (!apart) layer.epilogue = node.epilogue;
  if (!apart && residual) layer.residual = matrixOf(p, *residual, order);
  if (dims.count() > 0) add(p, layer.flattened(), apart ? QuantisedEnds() : ends);
  return apart ? requantised(p, out, residual, ends, node.epilogue, type) : out;
}

void Int8Layer::add(Planner& p, const Layer& layer, QuantisedEnds ends) const {
  std::vector<View> views = layer.views();
  const bool dynamic = p.node().ends.isDynamic;
  if (dynamic) {
    const int64_t count = p.dims(1).count();
    if (count != 1 && count != layer.x.dims[0]) fail("it has ", count, " scales for its input");
    views.push_back(p.reshaped(p.view(1), {count}));
    views.push_back(p.has(2) ? p.reshaped(p.view(2), {count})
                             : filled(p, {count}, 0, layer.x.type));
    if (views.back().type != layer.x.type || p.view(1).type != kFloat32) {
      fail("the scale or the zero point of its input has the wrong type");
    }
  }
  const auto* dense = std::get_if<Int8Dense>(&kernel_);
  const Int8Config config = std::visit([](const auto& kernel) { return kernel.config(); }, kernel_);
  const auto later = dense != nullptr ? std::make_shared<std::span<const std::byte>>() : nullptr;
  p.add(
      {.method =
           std::string(dense != nullptr ? "int8 GEMM, " : "int8 depthwise, ").append(config.name()),
       .flops = layer.flopsWith(shape_.view.dims[4]),
       .kernel =
           [this, layer, ends = std::move(ends), dynamic, later](std::span<const Tensor> t,
                                                                 const Threads& threads) {
             Int8Convolution c{Images(t[1]),
                               layer.window,
                               padding_.data(),
                               initial_.data(),
                               ends.stageWith(layer.epilogue),
                               {TypedRows::of(t[0])}};
             c.stage.source = {scale_, bias_};
             if (layer.residual) c.out.residual = TypedRows::of(t[2]);
             if (later) c.laterWeights = *later;
             dynamic ? runDynamic(c, t[t.size() - 2], t.back(), threads) : run(c, threads);
           },
       .takesAnyType = true,
       .weights = dense != nullptr ? dense->bytes() : std::span<const std::byte>(),
       .laterWeights = later},
      std::move(views));
}

void Int8Layer::run(const Int8Convolution& c, const Threads& threads) const {
  std::visit([&](const auto& kernel) { kernel.run(c, threads); }, kernel_);
}

void Int8Layer::runDynamic(Int8Convolution c, const Tensor& scales, const Tensor& zeros,
                           const Threads& threads) const {
  const std::span scale(scratch<float>(Slot::kRounded, shape_.outputs()), scale_.size());
  auto* initial = scratch<int32_t>(Slot::kFused, std::ssize(initial_) + shape_.inputs());
  auto* padding = reinterpret_cast<uint8_t*>(initial + initial_.size());
  c.stage.source.scale = scale;
  c.initial = initial;
  c.padding = padding;
  c.in.count /= scales.dims[0];
  for (int64_t image = 0; image < scales.dims[0]; ++image) {
    const float own = scales.floats()[image * scales.strides[0]];
    const uint8_t zero =
        zeros.as<uint8_t>()[image * zeros.strides[0]] ^ (zeros.type == kInt8 ? 0x80 : 0);
    std::ranges::transform(scale_, scale.begin(), [&](float x) { return x * own; });
    std::ranges::transform(initial_, initial, [&](int32_t x) { return x * zero; });
    std::fill_n(padding, shape_.inputs(), zero);
    run(c, threads);
    c.in.data = c.in.addressOf(1, 0, 0);
    c.out = c.out.from(c.window.pixels(), 0);
  }
}

}  // namespace graft::engine::cpu
