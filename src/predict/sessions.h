// A model's sessions: one for all cores, and one that runs on the calling thread alone.
#pragma once

#include <onnx/onnx_pb.h>

#include <array>
#include <mutex>

#include "runtime/session.h"

namespace graft::predict {

/// With many pictures, each core takes its own. That gets more done than all cores on one, where
/// they wait for each other after every layer.
enum class Cores : uint8_t { kAll, kOne };

class Sessions {
 public:
  Sessions(onnx::ModelProto model, runtime::SessionOptions options, bool usesGpu);

  /// Each opens when it is first asked for. A GPU has only one.
  const runtime::Session& on(Cores cores) const;

  const std::vector<std::string>& outputs() const { return outputs_; }
  bool usesGpu() const { return usesGpu_; }
  /// As the user has asked, or one for each core.
  size_t threads() const;

 private:
  struct Lazy {
    std::once_flag opened;
    std::optional<runtime::Session> session;
  };

  runtime::SessionOptions options_;
  bool usesGpu_;
  std::vector<std::string> outputs_;
  mutable onnx::ModelProto model_;
  mutable std::array<Lazy, 2> sessions_;
};

}  // namespace graft::predict
