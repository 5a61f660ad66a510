// A value of the ONNX graph that is being written, with all that is known of it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "paddle/program.h"

namespace graft::graph {
class Value;
}

namespace graft::paddle {

class Emitter;
class SymbolicValue;
using SymbolicValues = std::vector<SymbolicValue>;

/// An attribute of an ONNX node.
struct Setting {
  std::string name;
  std::variant<int64_t, float, std::string, Ints, std::vector<std::string>> value;
};
using Settings = std::vector<Setting>;

/// Copies are cheap. A default one stands for an omitted input.
class SymbolicValue {
 public:
  struct Info {
    Emitter* emitter = nullptr;
    Type::Kind kind = Type::Kind::kTensor;
    ElementType type = ElementType::kUnknown;
    /// An open size is a negative number, and equal numbers are equal sizes. These come from the
    /// nodes that were written, never from Paddle's declarations, so folding can rest on them.
    std::optional<Shape> shape;
    std::optional<Tensor> constant;
    /// The tensors of a list. For a short vector of integers that is not constant, its elements if
    /// they can be told apart, each as a vector of one int64.
    SymbolicValues items;
    /// Negative if its one element is that open size.
    int64_t size = 0;
    /// What it is a lossless cast of.
    std::shared_ptr<Info> narrower;
    /// A weight's name.
    std::string name;
    /// A constant gets one when a node first uses it.
    graph::Value* value = nullptr;
  };

  SymbolicValue() = default;
  explicit SymbolicValue(std::shared_ptr<Info> info) : info_(std::move(info)) {}
  explicit SymbolicValue(Info info) : info_(std::make_shared<Info>(std::move(info))) {}

  explicit operator bool() const { return info_ != nullptr; }
  bool operator==(const SymbolicValue&) const = default;

  /// Throws for an omitted one.
  Info& info() const;
  const std::shared_ptr<Info>& shared() const { return info_; }
  Emitter& emitter() const { return *info().emitter; }
  ElementType type() const { return info().type; }
  bool isFloating() const { return graft::isFloating(type()); }

  /// These throw if the rank is unknown, or the axis outside it. An axis may be negative.
  const Shape& shape() const;
  int64_t rank() const { return std::ssize(shape()); }
  int64_t axis(int64_t axis) const;
  int64_t size(int64_t axis) const { return shape()[this->axis(axis)]; }

  /// Null unless it is constant.
  const Tensor* constant() const { return info().constant ? &*info().constant : nullptr; }
  std::optional<Ints> ints() const;
  /// Of a constant with one element.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;
  /// What its one element is as a size: a number, an open size, or kDynamic.
  int64_t asSize() const;
  /// The elements of a short vector of integers, if they can be told apart.
  std::optional<SymbolicValues> elements() const;

 private:
  std::shared_ptr<Info> info_;
};

/// An axis from 0 to `rank` - 1. Throws for one outside -`rank` to `rank` - 1.
int64_t wrapAxis(int64_t axis, int64_t rank);

}  // namespace graft::paddle
