// What the messages of ORT, the loader, CUDA, HIP and TensorRT mean.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace graft::runtime {

struct KnownMessage {
  const char* id;
  /// Ways in which it is worded. "*" stands for any text within a line.
  std::vector<const char*> patterns;
  const char* cause;
  const char* fix;
};

/// The more exact ones come first.
std::span<const KnownMessage> knownMessages();

/// Those that occur in `text`.
std::vector<const KnownMessage*> messagesIn(std::string_view text);

}  // namespace graft::runtime
