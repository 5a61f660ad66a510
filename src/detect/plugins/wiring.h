// How a script has joined a head to an NMS plugin, what it got wrong, and taking the plugin off.
#pragma once

#include "detect/head.h"
#include "detect/plugins/plugin.h"

namespace graft::detect {

struct Wiring {
  std::vector<Finding> findings;
  /// A fault that is likely, but that only the user can confirm.
  std::optional<Finding> doubt;
  /// Whether a finding is certain from the graph alone; and whether the model cannot even run.
  bool faulty = false;
  bool broken = false;
  /// Set if NMS must be built anew from the head, because the plugin's inputs are of no use.
  std::optional<HeadRequest> head;
  /// Of the plugin's inputs, if they can be computed.
  Shape boxes;
  Shape scores;
  bool centres = false;
  bool normalised = false;
};

/// `request` may name the kind of head that the plugin's inputs are cut from.
Wiring examineWiring(const graph::Model& model, const Plugin& plugin, const passes::Inputs& inputs,
                     const HeadRequest& request, const runtime::SessionOptions& options);

/// Removes the plugin, and leaves a head as the model's output. Returns how to find that.
HeadRequest detachPlugin(graph::Model& model, const Plugin& plugin, const Wiring& wiring,
                         const passes::Inputs& inputs, Warnings& warnings);

/// Makes these values the model's only outputs, and removes what comes after them.
void cutAfter(graph::Model& model, std::span<const std::string> names);

}  // namespace graft::detect
