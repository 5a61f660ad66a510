#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// That of an input of the full size. Channels-last wins, since a convolution is likely to follow.
Dims orderFor(const Dims& dims, std::span<const View> inputs) {
  std::optional<Dims> order;
  for (const View& input : inputs) {
    if (input.dims.count() != dims.count()) continue;
    const Dims own = input.broadcast(dims).order();
    if (!order || (dims.rank() == 4 && own[-1] == 1)) order = own;
  }
  return order.value_or(plainOrder(dims.rank()));
}

Slide slideOf(const Node& node, Slide slide, int64_t size) {
  const std::string_view padding = node.text("auto_pad", "NOTSET");
  if (padding == "VALID") slide.before = slide.after = 0;
  if (padding.starts_with("SAME")) {
    const int64_t last = (ceilDiv(size, slide.stride) - 1) * slide.stride;
    const int64_t total = std::max<int64_t>(last + slide.reach() - size, 0);
    slide.before = padding == "SAME_LOWER" ? ceilDiv(total, 2) : total / 2;
    slide.after = total - slide.before;
  }
  const int64_t room = size + slide.before + slide.after - slide.reach();
  const bool roundsUp = node.integer("ceil_mode", 0) != 0;
  if (room <= (roundsUp ? -slide.stride : -1)) {
    fail("a window of ", slide.reach(), " does not fit an axis of the size ", size);
  }
  slide.outputs = (roundsUp ? ceilDiv(room, slide.stride) : room / slide.stride) + 1;
  if (roundsUp && slide.input(slide.outputs - 1) >= size) --slide.outputs;
  return slide;
}

constexpr int64_t kLargestSetting = 1 << 16;

}  // namespace

View combined(Planner& p, Operation operation, std::vector<View> inputs, const Epilogue& epilogue) {
  Dims dims;
  for (const View& input : inputs) dims = broadcastDims(dims, input.dims);
  const View out = p.fresh(dims, orderFor(dims, inputs));
  const Dims order = out.order();
  for (View& input : inputs) {
    Dims own = Dims::filled(dims.rank() - input.rank(), 1);
    for (const int64_t size : input.dims) own.append(size);
    input = p.reshaped(input, own);
    if (dims.count() > 1 && !input.isDenseAlong(order[-1])) input = p.arranged(input, order);
    input = input.broadcast(dims);
  }
  inputs.insert(inputs.begin(), out);
  p.add({.method = "element-wise",
         .kernel = [operation, epilogue](
                       std::span<const Tensor> tensors,
                       const Threads& threads) { combine(operation, epilogue, tensors, threads); },
         .inPlace = true,
         .byRows = true},
        std::move(inputs));
  return out;
}

Dims reshapedDims(const Dims& given, const Constant& target, bool allowsZero) {
  Dims dims(target.ints());
  for (int64_t axis = 0; axis < dims.rank() && !allowsZero; ++axis) {
    if (dims[axis] == 0) dims[axis] = given[axis];
  }
  if (int64_t* open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    // As in ORT, the size of an empty tensor's open axis comes from the axes that are not empty.
    const auto product = [](Dims sizes) {
      std::ranges::replace(sizes, 0, 1);
      return sizes.count();
    };
    *open = dims.count() > 0 ? given.count() / dims.count() : product(given) / product(dims);
  }
  return dims;
}

View filled(Planner& p, const Dims& dims, const Dims& order, float number) {
  const View out = p.fresh(dims, order);
  p.copy(out, p.viewOf(Constant({}, {number})));
  return out;
}

Dims perAxis(const Node& node, std::string_view key, int64_t axes, int64_t least, int64_t count) {
  const std::span<const int64_t> given = node.integers(key);
  if (given.empty()) return Dims::filled(2 * count, least);
  const auto wrong = [&](int64_t number) { return number < least || number > kLargestSetting; };
  if (std::ssize(given) != axes * count || std::ranges::any_of(given, wrong)) {
    fail("its attribute '", key, "' is ", op::Shape(given.begin(), given.end()));
  }
  Dims numbers;
  for (const int64_t number : given) {
    if (axes == 1) numbers.append(least);
    numbers.append(number);
  }
  return numbers;
}

Window stepsOf(const Node& node, const Dims& taps) {
  const int64_t axes = taps.rank();
  const Dims strides = perAxis(node, "strides", axes, 1);
  const Dims dilations = perAxis(node, "dilations", axes, 1);
  return {{axes == 2 ? taps[0] : 1, strides[0], dilations[0]},
          {taps[-1], strides[1], dilations[1]}};
}

Window windowOf(const Node& node, const Dims& taps, const Dims& images) {
  const Window steps = stepsOf(node, taps);
  const Dims pads = perAxis(node, "pads", taps.rank(), 0, 2);
  const auto along = [&](Slide slide, int64_t axis) {
    slide.before = pads[axis];
    slide.after = pads[axis + 2];
    return slideOf(node, slide, images[axis + 2]);
  };
  return {along(steps.y, 0), along(steps.x, 1)};
}

void giveImages(Planner& p, const View& images) {
  const Dims& d = images.dims;
  p.give(0, p.dims(0).rank() == 4 ? images : p.reshaped(images, {d[0], d[1], d[3]}));
}

}  // namespace graft::engine::cpu
