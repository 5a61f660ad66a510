#include "paddle/program.h"

#include <cmath>

#include "support/error.h"

namespace graft::paddle {
namespace {

const Attribute* numbersOf(const Op& op, std::string_view key) {
  const auto found = op.attributes.find(key);
  if (found == op.attributes.end()) return nullptr;
  if (!found->second.text.empty()) throw badInput("its '{}' is text, not numbers", key);
  return &found->second;
}

const Attribute* numberOf(const Op& op, std::string_view key) {
  const Attribute* found = numbersOf(op, key);
  if (found != nullptr && found->reals.size() != 1) {
    throw badInput("its '{}' is not one number", key);
  }
  return found;
}

}  // namespace

void Attribute::addInteger(int64_t value) {
  integers.push_back(value);
  reals.push_back(static_cast<double>(value));
}

void Attribute::addReal(double value) {
  constexpr double kLimit = 0x1p63;
  reals.push_back(value);
  if (std::abs(value) < kLimit) {
    integers.push_back(static_cast<int64_t>(value));
  } else {
    integers.push_back(value > 0 ? INT64_MAX : INT64_MIN);
  }
}

std::string Op::describe() const {
  const std::string path = layer();
  return path.empty() ? name : fmt::format("{} in {}", name, path);
}

const Type& Op::operandType(size_t index) const {
  if (!has(index)) throw badInput("it lacks operand {}", index + 1);
  return *operands[index].type;
}

const Type& Op::resultType(size_t index) const {
  if (index >= results.size()) throw badInput("it lacks result {}", index + 1);
  return *results[index].type;
}

int64_t Op::integer(std::string_view key, int64_t fallback) const {
  const Attribute* found = numberOf(*this, key);
  return found == nullptr ? fallback : found->integers[0];
}

double Op::real(std::string_view key, double fallback) const {
  const Attribute* found = numberOf(*this, key);
  return found == nullptr ? fallback : found->reals[0];
}

bool Op::flag(std::string_view key, bool fallback) const { return integer(key, fallback) != 0; }

std::string Op::text(std::string_view key, std::string_view fallback) const {
  const auto found = attributes.find(key);
  return found == attributes.end() ? std::string(fallback) : found->second.text;
}

Ints Op::ints(std::string_view key, const Ints& fallback) const {
  const Attribute* found = numbersOf(*this, key);
  return found == nullptr ? fallback : found->integers;
}

std::vector<double> Op::reals(std::string_view key) const {
  const Attribute* found = numbersOf(*this, key);
  return found == nullptr ? std::vector<double>() : found->reals;
}

bool isWeight(const Op& op) {
  return (op.name == kParameterOp || op.name == "pd_op.data") &&
         op.flag("persistable", op.name == kParameterOp);
}

bool isInput(const Op& op) {
  return (op.name == "pd_op.data" || op.name == "pd_op.feed") && !isWeight(op);
}

}  // namespace graft::paddle
