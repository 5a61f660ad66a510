// The groups that are better left to ONNX Runtime, though the CPU engine could take them.
#pragma once

#include <span>

#include "compile/partition.h"

namespace graft::compiler {

class CpuWorth {
 public:
  using Group = std::span<const graph::Node* const>;

  CpuWorth(const ValueInfo& info, const PartitionOptions& options);

  Refusal judge(Group group) const;

 private:
  bool isTooLight(Group group) const;

  const ValueInfo& info_;
  const PartitionOptions& options_;
  bool hasLayers_;
};

}  // namespace graft::compiler
