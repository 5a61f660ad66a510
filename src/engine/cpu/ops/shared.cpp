#include "engine/cpu/ops/shared.h"

#include <numeric>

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

WindowAxis paddedAxis(const Node& node, WindowAxis along, int64_t size) {
  const std::string_view padding = node.text("auto_pad", "NOTSET");
  if (padding == "VALID") along.before = along.after = 0;
  if (padding.starts_with("SAME")) {
    const int64_t last = (ceilDiv(size, along.stride) - 1) * along.stride;
    const int64_t total = std::max<int64_t>(last + along.reach() - size, 0);
    along.before = padding == "SAME_LOWER" ? ceilDiv(total, 2) : total / 2;
    along.after = total - along.before;
  }
  const int64_t room = size + along.before + along.after - along.reach();
  const bool roundsUp = node.integer("ceil_mode", 0) != 0;
  if (room <= (roundsUp ? -along.stride : -1)) {
    fail("a window of ", along.reach(), " does not fit an axis of the size ", size);
  }
  along.outputs = (roundsUp ? ceilDiv(room, along.stride) : room / along.stride) + 1;
  if (roundsUp && along.input(along.outputs - 1) >= size) --along.outputs;
  return along;
}

struct Operands {
  /// Of the result, and of the part of it that is computed.
  Dims dims;
  Dims distinct;
};

// Each input loses the axes along which it repeats, and gets the result's rank.
Operands unbroadcast(Planner& p, std::span<View> inputs) {
  Operands operands;
  for (const View& input : inputs) operands.dims = broadcastDims(operands.dims, input.dims);
  for (View& input : inputs) {
    input = input.unbroadcast();
    Dims own = Dims::filled(operands.dims.rank() - input.rank(), 1);
    for (const int64_t size : input.dims) own.append(size);
    input = p.reshaped(input, own);
    operands.distinct = broadcastDims(operands.distinct, own);
  }
  if (operands.dims.count() == 0) operands.distinct = operands.dims;
  return operands;
}

constexpr int64_t kLargestSetting = 1 << 16;

}  // namespace

View generic(Planner& p, GenericOp op, ElementType result, std::vector<View> inputs) {
  const auto [dims, distinct] = unbroadcast(p, inputs);
  const View out = p.fresh(distinct, orderFor(distinct, inputs), result);
  for (View& input : inputs) input = input.broadcast(distinct);
  inputs.insert(inputs.begin(), out);
  p.add({.method = "element-wise, any type",
         .kernel = [op](std::span<const Tensor> t,
                        const Threads& threads) { applyGeneric(op, t, threads); },
         .takesAnyType = true,
         .inPlace = true,
         .onScores = KernelCall::OnScores::kElementWise},
        std::move(inputs));
  return out.broadcast(dims);
}

View elementWise(Planner& p, Operation operation, std::vector<View> inputs,
                 const Epilogue& epilogue) {
  using OnScores = KernelCall::OnScores;
  const auto [dims, distinct] = unbroadcast(p, inputs);
  const View out = p.fresh(distinct, orderFor(distinct, inputs));
  const Dims order = out.order();
  for (View& input : inputs) {
    if (distinct.count() > 1 && !input.isDenseAlong(order[-1])) input = p.arranged(input, order);
    input = input.broadcast(distinct);
  }
  inputs.insert(inputs.begin(), out);
  const bool isSum = operation == Operation::kAdd && epilogue.isIdentity();
  p.add({.method = "element-wise",
         .kernel = [operation, epilogue](
                       std::span<const Tensor> tensors,
                       const Threads& threads) { combine(operation, epilogue, tensors, threads); },
         .inPlace = true,
         .onScores = isSum ? OnScores::kAdd : OnScores::kElementWise},
        std::move(inputs));
  return out.broadcast(dims);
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

View filled(Planner& p, const Dims& dims, float number, ElementType type) {
  return p.viewOf(Constant({}, {number}).cast(type)).broadcast(dims);
}

View counting(Planner& p, const Dims& dims, int64_t first) {
  const Constant numbers = Constant::toCompute(kInt64, dims);
  auto* data = static_cast<int64_t*>(numbers.data());
  std::iota(data, data + numbers.count(), first);
  return p.viewOf(numbers);
}

View withDenseRows(Planner& p, const View& x) {
  if (x.isDenseAlong(-1)) return x;
  Dims dims = x.unbroadcast().dims;
  dims[-1] = x.dims[-1];
  return p.arranged(x.unbroadcast().broadcast(dims), plainOrder(x.rank())).broadcast(x.dims);
}

Dims perAxis(const Node& node, std::string_view key, int64_t axes, int64_t minimum, int64_t count) {
  const std::span<const int64_t> given = node.integers(key);
  if (given.empty()) return Dims::filled(2 * count, minimum);
  const auto wrong = [&](int64_t number) { return number < minimum || number > kLargestSetting; };
  if (std::ssize(given) != axes * count || std::ranges::any_of(given, wrong)) {
    fail("its attribute '", key, "' is ", op::Shape(given.begin(), given.end()));
  }
  Dims numbers;
  for (const int64_t number : given) {
    if (axes == 1) numbers.append(minimum);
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
  const auto padded = [&](WindowAxis along, int64_t axis) {
    along.before = pads[axis];
    along.after = pads[axis + 2];
    return paddedAxis(node, along, images[axis + 2]);
  };
  return {padded(steps.y, 0), padded(steps.x, 1)};
}

void giveImages(Planner& p, const View& images) {
  const Dims& d = images.dims;
  p.give(0, p.dims(0).rank() == 4 ? images : p.reshaped(images, {d[0], d[1], d[3]}));
}

}  // namespace graft::engine::cpu
