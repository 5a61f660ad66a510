// Int8, with its guard.
#pragma once

#include "precision/guard/accuracy_guard.h"
#include "precision/int8/calibration.h"

namespace graft::precision {

struct QuantiseOptions {
  Scheme scheme;
  /// Names of nodes, and op types, that stay in float32.
  std::vector<std::string> keep;
  AccuracyOptions accuracy;
  /// Makes what will run of a version; empty if that is the version itself.
  std::function<graph::Model(graph::Model)> deploy;
};

/// Whether the model has to be quantised: it is not yet, or not in a form that the scheme's target
/// takes. Throws if that lacks samples.
bool needsQuantising(const graph::Model& model, Scheme scheme, bool hasSamples, Warnings& warnings);

/// Throws if no layer can be int8 within the guard's limit.
Int8Report quantise(load::LoadedModel& loaded, const passes::Samples& samples,
                    const QuantiseOptions& options, AccuracyGuard& guard);

}  // namespace graft::precision
