#include "detect/channels.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "detect/moves.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;
using Origins = std::vector<Origin>;
using namespace origin;

constexpr int kMaxDepth = 100;
constexpr int64_t kMaxChannels = 1 << 20;

size_t axisIndex(int64_t axis, size_t rank) { return axis < 0 ? axis + rank : axis; }

bool halves(const Node& node) {
  const auto isHalf = [](const Value* value) {
    const auto tensor = value == nullptr ? std::nullopt : value->constant();
    return tensor && tensor->size() == 1 &&
           tensor->cast(ElementType::kFloat).values<float>()[0] == 0.5F;
  };
  return node.is("Div") || (node.is("Mul") && std::ranges::any_of(node.inputs(), isHalf));
}

class Tracer {
 public:
  explicit Tracer(const graph::ShapeTable& shapes) : shapes_(shapes) {}

  /// One entry per channel; none if `axis` is no axis of the value.
  Origins trace(const Value& value, size_t axis) {
    const Shape* shape = shapes_.find(value);
    if (shape == nullptr || axis >= shape->size() || (*shape)[axis] > kMaxChannels) return {};
    const auto [entry, isNew] = known_.try_emplace({&value, axis});
    if (isNew) {
      ++depth_;
      if (depth_ < kMaxDepth) entry->second = traceProducer(value, axis, *shape);
      --depth_;
      entry->second.resize((*shape)[axis]);
    }
    return entry->second;
  }

  const std::vector<int64_t>& levels() const { return levels_; }

 private:
  Origins traceProducer(const Value& value, size_t axis, const Shape& shape) {
    const auto all = [&](Origin flags) { return Origins(shape[axis], flags); };
    if (value.producer() == nullptr) return all(value.isInitializer() ? kConstant : 0);
    const Node& node = *value.producer();
    if (node.isAnyOf({"Constant", "ConstantOfShape", "Range", "Shape"})) return all(kConstant);
    const std::string op = plainOpOf(node);
    if (givesProbabilities(node)) return all(op == "Softmax" ? kSigmoid | kSoftmax : kSigmoid);
    if (node.has(graph::Trait::kConvolution | graph::Trait::kMatrixProduct)) return all(kLayer);
    if (node.optionalInput(0) == nullptr || shapes_.find(node.input(0)) == nullptr) return {};
    const Value& source = node.input(0);

    const ElementType from = shapes_.at(source).type;
    if (node.is("Cast") && from == ElementType::kInt64) return all(kInteger);
    if (node.is("Gather") && shapes_.of(source).size() == shape.size() &&
        axisIndex(node.intAttribute("axis", 0), shape.size()) != axis) {
      return trace(source, axis);
    }
    if (node.has(graph::Trait::kQdq) || node.isAnyOf({"Identity", "Cast"})) {
      return trace(source, axis);
    }
    if (node.is("Expand")) return traceOperand(source, axis, shape);
    if (node.is("Transpose")) {
      const auto order = node.ints("perm", SIZE_MAX);
      return trace(source,
                   order && axis < order->size() ? (*order)[axis] : shape.size() - 1 - axis);
    }
    if (node.has(graph::Trait::kView)) {
      return traceReshape(source, axis, shape);
    }
    if (op == "Concat") return traceConcat(node, axis, shape);
    if (node.has(graph::Trait::kCuts)) return tracePart(node, value, axis, shape);
    if (node.is("ScatterND")) return traceOverwrite(node, axis);
    if (op == "Add" || op == "Mul" || node.isAnyOf({"Sub", "Div", "Pow", "Exp", "Sqrt"})) {
      return traceArithmetic(node, axis, shape);
    }
    return all(kComputed);
  }

  Origins traceReshape(const Value& source, size_t axis, const Shape& shape) {
    const Shape& from = shapes_.of(source);
    const int64_t before = elementCount(std::span(shape).first(axis));
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] == shape[axis] && elementCount(std::span(from).first(i)) == before) {
        return trace(source, i);
      }
    }
    // Keypoints are [points, numbers] before they become one axis.
    for (size_t i = 1; i < from.size(); ++i) {
      if (from[i] > 1 && from[i - 1] * from[i] == shape[axis] &&
          elementCount(std::span(from).first(i - 1)) == before) {
        const Origins inner = trace(source, i);
        Origins repeated;
        for (int64_t n = 0; n < from[i - 1]; ++n) {
          for (const Origin flags : inner) repeated.push_back(flags & ~kAlone);
        }
        return repeated;
      }
    }
    if (from.empty()) return {};
    // The axis is new. What holds for every element of the source holds for each channel.
    const Origins any = trace(source, from.size() - 1);
    const bool uniform = !any.empty() && std::ranges::count(any, any[0]) == std::ssize(any);
    return Origins(shape[axis], uniform ? any[0] : kComputed);
  }

  Origins traceConcat(const Node& node, size_t axis, const Shape& shape) {
    const size_t joined = axisIndex(node.intAttribute("axis", 0), shape.size());
    const bool joinsLevels = joined != axis && joined > 0 && shape.size() == 3 && levels_.empty();
    const std::vector<const Value*> operands = operandsOf(node);
    for (size_t i = 0; joinsLevels && i < operands.size(); ++i) {
      levels_.push_back(shapes_.of(*operands[i]).at(joined));
    }
    Origins result(joined == axis ? 0 : shape[axis]);
    for (const Value* operand : operands) {
      Origins part = trace(*operand, axis);
      if (joined != axis) {
        merge(result, part);
        continue;
      }
      if (part.size() == 1) part[0] |= kAlone;
      result.insert(result.end(), part.begin(), part.end());
    }
    return result;
  }

  Origins tracePart(const Node& node, const Value& value, size_t axis, const Shape& shape) {
    Origins whole = trace(node.input(0), axis);
    const int64_t count = shape[axis];
    if (std::ssize(whole) == count) return whole;
    std::optional<int64_t> start;
    if (node.is("Split")) {
      start = 0;
      for (size_t i = 0; &node.output(i) != &value; ++i) {
        *start += shapes_.of(node.output(i)).at(axis);
      }
    } else if (const auto starts = node.ints("starts", 1); starts && starts->size() == 1) {
      start = (*starts)[0] < 0 ? (*starts)[0] + std::ssize(whole) : (*starts)[0];
    }
    if (start && *start >= 0 && *start <= std::ssize(whole) - count) {
      return {whole.begin() + *start, whole.begin() + *start + count};
    }
    return Origins(count,
                   std::reduce(whole.begin(), whole.end(), Origin{0}, std::bit_or<Origin>()));
  }

  // In-place decoding writes the centre and then the size: each write starts where the last ended.
  Origins traceOverwrite(const Node& node, size_t axis) {
    Origins result = trace(node.input(0), axis);
    auto next = std::ranges::find_if(result, [](Origin o) { return (o & kOverwritten) == 0; });
    for (const Origin update : trace(node.input(2), axis)) {
      if (next != result.end()) *next++ = update | kOverwritten;
    }
    return result;
  }

  Origins traceOperand(const Value& operand, size_t axis, const Shape& result) {
    const Shape* shape = shapes_.find(operand);
    if (shape == nullptr || axis + shape->size() < result.size()) {
      return Origins(result[axis], operand.constant() ? kConstant : 0);
    }
    const Origins origins = trace(operand, axis + shape->size() - result.size());
    return origins.size() == 1 ? Origins(result[axis], origins[0]) : origins;
  }

  Origins traceArithmetic(const Node& node, size_t axis, const Shape& shape) {
    Origins result(shape[axis]);
    for (const Value* operand : operandsOf(node)) {
      merge(result, traceOperand(*operand, axis, shape));
    }
    const Origin added = kComputed | (node.is("Exp") ? kExp : 0) | (halves(node) ? kHalved : 0);
    // A scale or bias on a feature map is part of its layer; quantisers write them out.
    const bool affine =
        shape.size() == 4 && axis == 1 && node.isAnyOf({"Add", "Mul", "QLinearAdd", "QLinearMul"});
    for (Origin& flags : result) {
      if (flags == kConstant) continue;
      flags &= ~(kConstant | kOverwritten | kInteger);
      flags = affine && (flags & ~kComputed) == kLayer ? kLayer : flags | added;
    }
    return result;
  }

  static void merge(Origins& into, const Origins& more) {
    for (size_t i = 0; i < std::min(into.size(), more.size()); ++i) into[i] |= more[i];
  }

  const graph::ShapeTable& shapes_;
  std::map<std::pair<const Value*, size_t>, Origins> known_;
  std::vector<int64_t> levels_;
  int depth_ = 0;
};

}  // namespace

ChannelTrace traceChannels(const Value& head, size_t axis, const graph::ShapeTable& shapes) {
  Tracer tracer(shapes);
  Origins channels = tracer.trace(head, axis);
  return {std::move(channels), tracer.levels()};
}

}  // namespace graft::detect
