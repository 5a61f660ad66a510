// A node's weights through their life: gathered, folded, packed for a method, and applied.
#pragma once

#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

class Filter {
 public:
  explicit Filter(Weights weights) : form_(weights.form()), weights_(std::move(weights)) {}

  const FilterShape& form() const { return form_; }

  /// These two come before pack(). See Weights.
  std::shared_ptr<Filter> part(int64_t first, int64_t count, bool withBias) const;
  void fold(std::span<const float> scale, std::span<const float> shift) {
    weights_.value().fold(scale, shift);
  }
  /// Chooses the method, and lets go of the original weights.
  void pack(const Node& node, KernelOptions options);

  /// Whether it takes these images as they lie, since it works on planes.
  bool takesPlanes(const Planner& p, const View& x, const Window& window) const {
    return nchwResult(p, x, window) != Method::Result::kNone;
  }
  /// Adds the layer with its node's epilogue. Any other `x` has dense channels, and the output has
  /// `dims`. Unless it is planes, it has `order`.
  View apply(Planner& p, const View& x, const Window& window, const Dims& dims,
             const Dims& order) const;
  /// As a MatMul, along the last axis.
  View applyToRows(Planner& p, View a) const;

 private:
  void packForPlanes(const Weights& weights, const Window& window, bool bf16);
  Method::Result nchwResult(const Planner& p, const View& x, const Window& window) const;

  FilterShape form_;
  std::optional<Weights> weights_;
  std::unique_ptr<Method> method_;
  /// May be null.
  std::unique_ptr<Method> nchw_;
  bool copiesToPlanes_ = false;
};

}  // namespace graft::engine::cpu
