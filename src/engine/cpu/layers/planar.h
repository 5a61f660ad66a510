// Layers on a few channels that come as planes: a picture, or a sound.
#pragma once

#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

class Planar final : public Method {
 public:
  /// Whether it may serve such a layer at all.
  static bool suits(const Form& form);
  explicit Planar(const Weights& weights);

  enum class Result : uint8_t { kNone, kPixels, kPlanes };
  /// What it makes of these images, if it takes them.
  Result resultFor(const View& x, const Window& window, bool leavesEngine) const;

  /// For kPixels.
  void add(Planner& p, Layer layer) const override;
  /// For kPlanes. The layer's output is images, and it has no residual.
  void addToPlanes(Planner& p, const Layer& layer) const;

 private:
  Form form_;
  Matrices strips_;
  Floats bias_;
};

}  // namespace graft::engine::cpu
