// Constants, shapes and the tensors that are made from them.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

Constant valueOfConstant(const Node& node) {
  if (node.attributes.size() != 1) fail("it has no single value");
  const auto& [key, value] = *node.attributes.begin();
  if (value.tensor) return *value.tensor;
  if (key == "value_float") return {{}, {node.real(key, 0)}};
  if (key == "value_int") return Constant::ofInts({}, {node.integer(key, 0)});
  return key == "value_floats" ? Constant({std::ssize(value.floats)}, value.floats)
                               : Constant::ofInts({std::ssize(value.ints)}, value.ints);
}

void convertShape(Planner& p) {
  const Dims dims = p.dims(0);
  const auto bound = [&](const char* key, int64_t fallback) {
    const int64_t given = std::clamp(p.node().integer(key, fallback), -dims.rank(), dims.rank());
    return given < 0 ? given + dims.rank() : given;
  };
  const int64_t first = bound("start", 0);
  const Dims part = dims.part(first, std::max(first, bound("end", dims.rank())));
  p.give(0, p.viewOf(Constant::ofInts({part.rank()}, part.shape())));
}

void convertSize(Planner& p) { p.give(0, p.viewOf(Constant::ofInts({}, {p.dims(0).count()}))); }

Constant fillOf(const Node& node) {
  const Attribute* given = node.find("value");
  return given == nullptr ? Constant({}, {0.0F}) : given->tensor.value_or(Constant({0}, {}));
}

void convertConstantOfShape(Planner& p) {
  p.give(0, p.reshaped(p.viewOf(fillOf(p.node())), {}).broadcast(Dims(p.known(0).ints())));
}

// As in ONNX Runtime, each number is the last plus the step.
template <class T>
std::vector<T> rangeOf(std::array<std::span<const T>, 3> inputs) {
  if (std::ranges::count(inputs, 1, &std::span<const T>::size) != 3 || inputs[2][0] == 0) {
    fail("it needs three numbers, and a step other than 0");
  }
  const auto [start, limit, step] = std::array{inputs[0][0], inputs[1][0], inputs[2][0]};
  const double gap = std::is_integral_v<T> ? static_cast<double>(limit) - static_cast<double>(start)
                                           : static_cast<double>(limit - start);
  const double count = std::ceil(gap / static_cast<double>(step));
  if (!(count <= kMaxComputed)) fail("it would make ", count, " numbers");
  std::vector<T> numbers(static_cast<size_t>(std::max(count, 0.0)), start);
  for (size_t i = 1; i < numbers.size(); ++i) numbers[i] = numbers[i - 1] + step;
  return numbers;
}

void convertRange(Planner& p) {
  if (p.known(0).isFloat()) {
    const auto numbers =
        rangeOf<float>({p.known(0).floats(), p.known(1).floats(), p.known(2).floats()});
    return p.give(0, p.viewOf(Constant({std::ssize(numbers)}, numbers)));
  }
  const auto numbers = rangeOf<int64_t>({p.known(0).ints(), p.known(1).ints(), p.known(2).ints()});
  p.give(0, p.viewOf(Constant::ofInts({std::ssize(numbers)}, numbers).cast(p.view(0).type)));
}

ElementType castType(const NodeContext& context, size_t /*output*/) {
  return static_cast<ElementType>(context.node.integer("to", 0));
}

// Float16 and bfloat16 are rounded, and then held as float32 again.
void convertCast(Planner& p) {
  const ElementType to = p.node().resultType;
  const View result = p.cast(p.view(0), to);
  p.give(0, isReal(to) ? p.cast(result, kFloat32) : result);
}

}  // namespace

void addShapes(OpTable& table) {
  table["Constant"] = {
      .convert = [](Planner& p) { p.give(0, p.viewOf(valueOfConstant(p.node()))); },
      .takesIntegers = true,
      .conditions = {{"it is sparse", [](const NodeContext& context) {
                        return context.node.find("sparse_value") != nullptr;
                      }}}};
  table["ConstantOfShape"] = {
      .convert = convertConstantOfShape,
      .takesIntegers = true,
      .firstSetting = 0,
      .resultType = [](const NodeContext& context, size_t) { return fillOf(context.node).type; }};
  table["Shape"] = {.convert = convertShape,
                    .takesIntegers = true,
                    .resultType = always<kInt64>,
                    .readsOnlyShapes = true};
  table["Size"] = table["Shape"];
  table["Size"].convert = convertSize;
  table["Range"] = {.convert = convertRange, .takesIntegers = true, .firstSetting = 0};
  table["Cast"] = {.convert = convertCast,
                   .takesIntegers = true,
                   .conditions = {{"it casts to a type that the engine does not have",
                                   [](const NodeContext& context) {
                                     return !isSupported(castType(context, 0));
                                   }}},
                   .resultType = castType};
}

}  // namespace graft::engine::cpu
