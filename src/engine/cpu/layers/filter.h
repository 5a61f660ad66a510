// A node's constant weights: scales and biases are folded in, then they are packed for a Method.
#pragma once

#include "engine/cpu/layers/int8.h"
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

class Filter {
 public:
  explicit Filter(Weights weights) : shape_(weights.shape()), weights_(std::move(weights)) {}

  const FilterShape& shape() const { return shape_; }

  /// These four come before pack(). See Weights.
  bool hasIntegers() const { return weights_.value().hasIntegers(); }
  std::shared_ptr<Filter> part(int64_t first, int64_t count, bool withBias) const;
  std::shared_ptr<Filter> outputs(int64_t first, int64_t count) const;
  void fold(std::span<const float> scale, std::span<const float> shift) {
    weights_.value().fold(scale, shift);
  }
  /// Chooses the method, and lets go of the original weights.
  void pack(const Node& node, KernelOptions options);

  /// Whether an NCHW kernel takes these images without a copy to NHWC.
  bool takesPlanes(const Planner& p, const View& x, const Window& window) const {
    if (int8_) return shape_.groups() == 1 && shape_.inputs() <= kMaxPlanes && x.strides[3] == 1;
    return nchwResult(p, x, window) != Method::Result::kNone;
  }
  /// Adds the layer with its node's epilogue. Unless takesPlanes(), `x` has dense channels. The
  /// output has `dims`; and `order`, unless it is NCHW.
  View apply(Planner& p, const View& x, const Window& window, const Dims& dims,
             const Dims& order) const;
  /// As a MatMul, along the last axis.
  View applyToRows(Planner& p, View a) const;

 private:
  void packForPlanes(const Weights& weights, const Window& window, bool bf16);
  Method::Result nchwResult(const Planner& p, const View& x, const Window& window) const;

  FilterShape shape_;
  std::optional<Weights> weights_;
  /// One of these two is null.
  std::unique_ptr<Method> method_;
  std::unique_ptr<Int8Layer> int8_;
  /// May be null.
  std::unique_ptr<Method> nchw_;
  bool copiesToPlanes_ = false;
};

}  // namespace graft::engine::cpu
