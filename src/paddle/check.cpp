#include "paddle/check.h"

#include <set>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

using Kind = Type::Kind;

Refusal checkType(const Type& type) {
  if (type.kind == Kind::kOther) return fmt::format("it has a value of the kind {}", type.name);
  for (const Type& item : type.items) {
    if (Refusal refusal = checkType(item); !refusal.empty()) return refusal;
  }
  const bool numbers = type.kind == Kind::kTensor || type.kind == Kind::kArray;
  if (!numbers || type.element != ElementType::kUnknown) return {};
  return fmt::format("it computes in {}, which ONNX Runtime's CPU kernels do not", type.name);
}

Refusal checkStructure(const Op& op) {
  const auto yields = [](const Block& block) {
    return !block.ops.empty() && block.ops.back().name == "cf.yield";
  };
  if (op.name == "pd_op.if") {
    return op.blocks.size() == 2 && op.has(0) ? "" : "it needs a condition and two blocks";
  }
  if (op.name == "pd_op.while") {
    const bool whole = op.blocks.size() == 1 && yields(op.blocks[0]) &&
                       op.blocks[0].arguments.size() + 1 == op.operands.size() &&
                       op.blocks[0].ops.back().operands.size() == op.operands.size();
    return whole ? "" : "its block does not take and yield its values";
  }
  if (op.name == kParameterOp && !isWeight(op) && op.resultType().element != ElementType::kUint8) {
    return "it is a parameter that was not saved";
  }
  if (isInput(op) && op.resultType().kind != Kind::kTensor) {
    return "it is an input that is no tensor";
  }
  return {};
}

Refusal check(const Op& op) {
  if (!op.refusal.empty()) return op.refusal;
  const Converter* converter = converters().find(op.name);
  if (converter == nullptr && !structuralOps().contains(op.name)) return "there is no converter";
  try {
    // Spare results, which nothing reads, have all kinds of types.
    if (Refusal refusal = op.results.empty() ? "" : checkType(op.resultType()); !refusal.empty()) {
      return refusal;
    }
    if (converter == nullptr) return checkStructure(op);
    return converter->check ? converter->check(op) : "";
  } catch (const Error& error) {
    return error.message();
  }
}

}  // namespace

void Refusals::add(const Op& op, const std::string& why) {
  layers_[{op.name, why}].push_back(op.layer());
}

void Refusals::throwIfAny(const std::string& file) const {
  if (empty()) return;
  size_t count = 0;
  std::string lines;
  for (const auto& [what, layers] : layers_) {
    count += layers.size();
    lines += fmt::format("\n  {}{}: {}", what.first,
                         layers.size() > 1 ? fmt::format(" ({} times)", layers.size()) : "",
                         what.second);
    for (const std::string& layer : std::set(layers.begin(), layers.end())) {
      if (!layer.empty()) lines += "\n    in " + layer;
    }
  }
  throw badInput("{} has {} op{} that cannot be converted:{}", file, count, count == 1 ? "" : "s",
                 lines);
}

const std::map<std::string, std::string>& structuralOps() {
  static const std::map<std::string, std::string> kOps = {
      {std::string(kParameterOp), "An initializer"},
      {"cf.yield", "The outputs of a nested graph"},
      {"pd_op.data", "An input"},
      {"pd_op.feed", "An input"},
      {"pd_op.fetch", "An output"},
      {"pd_op.if", "If"},
      {"pd_op.while", "Loop"}};
  return kOps;
}

void checkProgram(const Program& program, const std::string& file) {
  Refusals refusals;
  program.main.forEachOp([&](const Op& op) {
    if (const Refusal why = check(op); !why.empty()) refusals.add(op, why);
  });
  refusals.throwIfAny(file);
}

}  // namespace graft::paddle
