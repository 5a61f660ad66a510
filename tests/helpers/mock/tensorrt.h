// What ORT's TensorRT provider checks, builds and caches. The environment chooses its faults:
//
//   MOCK_GPU       the GPU's name; engines and timings of another do not load
//   MOCK_TENSORRT  "8.6" has no strong typing, and "10.11" swaps opt and max of shape tensors
//   MOCK_REFUSES   an op type that the parser does not take
//   MOCK_FAULT     "build" fails each build; an extension ends the process as it writes that file
#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace mock {

using Options = std::map<std::string, std::string>;

struct Failure : std::runtime_error {
  Failure(OrtErrorCode kind, const std::string& message) : runtime_error(message), code(kind) {}
  OrtErrorCode code;
};

std::string variable(const char* name);
void note(const std::string& event);
bool isTensorRtOption(const std::string& key);

class TensorRt {
 public:
  /// Builds or loads the engine, unless that must wait for a run's shapes. Throws Failure.
  TensorRt(Options options, std::string_view model);

  /// An engine holds its model, so a stale one computes wrongly.
  const std::string& model() const { return model_; }
  void run();

 private:
  using Numbers = std::vector<int64_t>;

  struct Node {
    std::string op;
    std::vector<std::string> inputs;
    std::string output;
    bool castsToHalf;
  };

  void read();
  bool isShapeTensor(const std::string& input) const;
  bool hasOpenInnerInput() const;
  std::map<std::string, Numbers> profile(const std::string& which) const;
  void checkProfile() const;
  std::string cacheFile(const std::string& extension) const;
  void loadOrBuild();
  void build();

  Options options_;
  std::string model_;
  /// An open size is -1.
  std::map<std::string, Numbers> inputs_;
  bool hasUnnamedSize_ = false;
  std::vector<Node> nodes_;
  bool hasEngine_ = false;
  std::mutex mutex_;
};

}  // namespace mock
