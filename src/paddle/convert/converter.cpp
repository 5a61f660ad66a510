#include "paddle/convert/converter.h"

#include <algorithm>

namespace graft::paddle {
namespace {

constexpr int64_t kLargestCount = int64_t{1} << 31;

Converter refused(const std::string& why) {
  return {.check = [why](const Op&) { return why; }, .refuses = "Always: " + why};
}

}  // namespace

const SymbolicValue& NodeContext::operand(size_t index, Type::Kind kind) const {
  if (!has(index)) throw badInput("it lacks operand {}", index + 1);
  if (operands[index].info().kind != kind) {
    throw badInput("its operand {} is not {}", index + 1,
                   kind == Type::Kind::kTensor ? "a tensor" : "a list");
  }
  return operands[index];
}

const SymbolicValues& NodeContext::list(size_t index) const {
  const SymbolicValues& items = operand(index, Type::Kind::kList).info().items;
  if (items.empty()) throw badInput("its operand {} is an empty list", index + 1);
  return items;
}

SymbolicValue NodeContext::vector(size_t index) const {
  if (!has(index) || operands[index].info().kind != Type::Kind::kList) {
    return join(emitter, {tensor(index)});
  }
  const SymbolicValues& items = operands[index].info().items;
  return join(emitter, Sizes(items.begin(), items.end()));
}

int64_t NodeContext::count(std::string_view key, int64_t fallback) const {
  return counts(key, 1, 1, fallback)[0];
}

Ints NodeContext::counts(std::string_view key, size_t length, int64_t smallest,
                         int64_t fallback) const {
  Ints values = op.ints(key);
  if (values.empty()) values.assign(length, fallback);
  const auto fits = [&](int64_t value) { return value >= smallest && value <= kLargestCount; };
  if (values.size() != length || !std::ranges::all_of(values, fits)) {
    throw badInput("its '{}' is [{}], and should be {} number{} of at least {}", key,
                   fmt::join(values, ","), length, length == 1 ? "" : "s", smallest);
  }
  return values;
}

void NodeContext::warn(const std::string& sentence) const {
  warnings.push_back(fmt::format("{}: {}", op.describe(), sentence));
}

Converter& Converters::add(const std::string& name, Converter converter) {
  converter.family = family_;
  return all_[name.find('.') == std::string::npos ? "pd_op." + name : name] = std::move(converter);
}

void Converters::addWithInPlace(const std::string& name, const Converter& converter) {
  addWithView(name, converter);
  all_.at("pd_op." + name + "_").writes = true;
}

void Converters::addWithView(const std::string& name, const Converter& converter) {
  add(name, converter);
  add(name + "_", converter).shares = 0;
}

const Converter* Converters::find(const std::string& name) const {
  const auto found = all_.find(name);
  return found == all_.end() ? nullptr : &found->second;
}

const Converters& converters() {
  static const Converters kAll = [] {
    Converters table;
    for (const auto addFamily :
         {addActivations,  addArithmetic, addConvolutions, addCreation, addDetection,
          addIndexing,     addLists,      addMatrixNms,    addNms,      addNormalisation,
          addPadding,      addPooling,    addPriors,       addProducts, addProposals,
          addQuantisation, addRecurrent,  addReductions,   addResizing, addShapes,
          addSlicing,      addTransformer}) {
      addFamily(table);
    }
    table.beginFamily("Collectives");
    table.add("c_allreduce_sum",
              refused("it adds up tensors across processes, and an ONNX model runs in one; export "
                      "the model from a single device"));
    return table;
  }();
  return kAll;
}

Converter direct(const std::string& onnxOp) {
  return {onnxOp, [onnxOp](const NodeContext& context) {
            SymbolicValues inputs;
            for (size_t i = 0; i == 0 || i < context.operands.size(); ++i) {
              inputs.push_back(cast(context.tensor(i), context.resultType()));
            }
            return SymbolicValues{emit(onnxOp, inputs)};
          }};
}

Refusal unlessOneOf(const Op& op, std::string_view key, std::vector<std::string_view> choices) {
  const std::string value = op.text(key, choices[0]);
  if (std::ranges::count(choices, value) > 0) return {};
  return fmt::format("its '{}' is '{}', not one of {}", key, value, fmt::join(choices, ", "));
}

}  // namespace graft::paddle
