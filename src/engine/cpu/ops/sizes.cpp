// The ops with which models compute shapes. They are evaluated when a plan is made.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

void convertConstant(Planner& p) {
  if (p.node().attributes.size() != 1) fail("it has no single value");
  const auto& [key, value] = *p.node().attributes.begin();
  if (value.tensor) return p.give(0, *value.tensor);
  if (key == "value_float") return p.give(0, Constant({}, {p.node().real(key, 0)}));
  if (key == "value_int") {
    return p.give(0, Constant(ElementType::kInt64, {}, {p.node().integer(key, 0)}));
  }
  p.give(0, key == "value_floats"
                ? Constant({std::ssize(value.floats)}, value.floats)
                : Constant(ElementType::kInt64, {std::ssize(value.ints)}, value.ints));
}

void convertShape(Planner& p) {
  const Dims dims = p.dims(0);
  const auto bound = [&](const char* key, int64_t fallback) {
    const int64_t given = std::clamp(p.node().integer(key, fallback), -dims.rank(), dims.rank());
    return given < 0 ? given + dims.rank() : given;
  };
  const int64_t first = bound("start", 0);
  const Dims part = dims.part(first, std::max(first, bound("end", dims.rank())));
  p.give(0, Constant(ElementType::kInt64, {part.rank()}, part.shape()));
}

void convertConstantOfShape(Planner& p) {
  const Attribute* given = p.node().find("value");
  const Constant value =
      given == nullptr ? Constant({}, {0.0F}) : given->tensor.value_or(Constant({0}, {}));
  const View one = View::plain(value.dims).reshaped({}).value();
  p.give(0, gathered(value, one.broadcast(Dims(p.known(0).ints()))));
}

void convertCast(Planner& p) {
  const auto to = static_cast<ElementType>(p.node().integer("to", 0));
  if (!p.node().evaluated) {
    return p.give(0, to == ElementType::kHalf ? p.roundedToHalf(p.view(0)) : p.view(0));
  }
  const Constant& x = p.known(0);
  if (x.type == to) return p.give(0, x);
  if (isReal(to)) {
    return p.give(0, computed(to, x.dims, [&](int64_t i) {
                    const float number =
                        x.isFloat() ? x.floats()[i] : static_cast<float>(x.ints()[i]);
                    return to == ElementType::kHalf ? static_cast<float>(Half(number)) : number;
                  }));
  }
  p.give(0, computed(to, x.dims, [&](int64_t i) -> int64_t {
           if (!x.isFloat()) return x.ints()[i];
           const float number = x.floats()[i];
           if (to == ElementType::kBool) return number == 0 ? 0 : 1;
           return std::abs(number) < 0x1p63F ? static_cast<int64_t>(number) : INT64_MIN;
         }));
}

template <bool kUp>
void convertRounding(Planner& p) {
  const Constant& x = p.known(0);
  p.give(0, computed(x.type, x.dims, [&](int64_t i) {
           return kUp ? std::ceil(x.floats()[i]) : std::floor(x.floats()[i]);
         }));
}

template <class Compare>
void convertComparison(Planner& p) {
  const Dims dims = broadcastDims(p.dims(0), p.dims(1));
  const Constant a = spread(p, 0, dims);
  const Constant b = spread(p, 1, dims);
  p.give(0, computed(ElementType::kBool, dims, [&](int64_t i) -> int64_t {
           return a.isFloat() ? Compare()(a.floats()[i], b.floats()[i])
                              : Compare()(a.ints()[i], b.ints()[i]);
         }));
}

void convertWhere(Planner& p) {
  const Dims dims = broadcastDims(p.dims(0), broadcastDims(p.dims(1), p.dims(2)));
  const Constant choice = spread(p, 0, dims);
  const Constant a = spread(p, 1, dims);
  const Constant b = spread(p, 2, dims);
  const auto of = [&](const auto& x, const auto& y) {
    return computed(a.type, dims, [&](int64_t i) { return choice.ints()[i] != 0 ? x[i] : y[i]; });
  };
  p.give(0, a.isFloat() ? of(a.floats(), b.floats()) : of(a.ints(), b.ints()));
}

// The result has the divisor's sign.
void convertMod(Planner& p) {
  const Dims dims = broadcastDims(p.dims(0), p.dims(1));
  const Constant a = spread(p, 0, dims);
  const Constant b = spread(p, 1, dims);
  p.give(0, computed(a.type, dims, [&](int64_t i) {
           const int64_t divisor = b.ints()[i];
           if (divisor == 0) fail("it divides an integer by 0");
           const int64_t rest = divisor == -1 ? 0 : a.ints()[i] % divisor;
           return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
         }));
}

}  // namespace

void addSizes(OpTable& table) {
  const auto add = [&](const char* type, void (*convert)(Planner&),
                       std::vector<Condition> conditions = {}) -> Op& {
    return table[type] = {convert, Means::kEvaluation, std::move(conditions)};
  };
  add("Constant", convertConstant, {{"it is sparse", [](const Site& site) {
                                       return site.node.find("sparse_value") != nullptr;
                                     }}});
  add("ConstantOfShape", convertConstantOfShape);
  add("Shape", convertShape).readsOnlyShapes = true;
  add("Floor", convertRounding<false>);
  add("Ceil", convertRounding<true>);
  add("Equal", convertComparison<std::equal_to<>>);
  add("Less", convertComparison<std::less<>>);
  add("Greater", convertComparison<std::greater<>>);
  add("Where", convertWhere);
  add("Mod", convertMod,
      {{"it has `fmod`", [](const Site& site) { return site.node.integer("fmod", 0) != 0; }}});
  add("Cast", convertCast,
      {{"it turns data into a type other than float32 and float16",
        [](const Site& site) {
          return !isEvaluated(site) &&
                 !isReal(static_cast<ElementType>(site.node.integer("to", 0)));
        }}})
      .means = Means::kBoth;
}

}  // namespace graft::engine::cpu
