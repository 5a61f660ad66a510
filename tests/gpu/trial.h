// One case on one machine.
#pragma once

#include <random>
#include <vector>

#include "machine.h"

namespace graft::test {

using ops::gpu::Array;
using Shape = std::vector<int64_t>;

struct Variant {
  bool half;
  /// The size of a real layer. The other is small and odd.
  bool large;
};

class Trial {
 public:
  struct Tensor {
    std::string name;
    /// As NumPy spells it.
    std::string type;
    Shape shape;
    bool output;
    std::shared_ptr<void> memory;
    Array array;
  };

  Trial(const Machine& machine, Variant variant, bool timed)
      : machine_(machine), variant_(variant), timed_(timed) {}

  int64_t size(int64_t small, int64_t large) const { return variant_.large ? large : small; }

  /// Seeded, so that all machines get the same.
  float uniform(float low, float high) {
    return low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F;
  }

  /// Element i is value(i), in the variant's type.
  Array input(const std::string& name, const Shape& shape,
              const std::function<float(int64_t)>& value);
  Array input(const std::string& name, const Shape& shape, float low = -1, float high = 1);
  Array integers(const std::string& name, const std::vector<int64_t>& values);
  /// Asked again, these give the same memory.
  Array output(const std::string& name, const Shape& shape);
  int64_t* indices(const std::string& name, const Shape& shape);

  template <class Job>
  void run(const Job& job) {
    repeat([&](const ops::gpu::Queue& queue) {
      if (machine_.device == Device::kCpu) return ops::gpu::run<Device::kCpu>(queue, job);
      if constexpr (op::kWithCuda) {
        if (machine_.device == Device::kCuda) ops::gpu::run<Device::kCuda>(queue, job);
      }
      if constexpr (op::kWithHip) {
        if (machine_.device == Device::kHip) ops::gpu::run<Device::kHip>(queue, job);
      }
    });
  }

  const std::vector<Tensor>& tensors() const { return tensors_; }
  std::vector<char> bytesOf(const Tensor& tensor) const;
  std::vector<double> valuesOf(const Tensor& tensor) const;
  /// Of one run among many that are launched in a row; 0 if it was not timed.
  double milliseconds() const { return milliseconds_; }

 private:
  template <class T>
  Array add(const std::string& name, const char* type, const Shape& shape, const T* values);
  void repeat(const std::function<void(const ops::gpu::Queue&)>& launch);

  const Machine& machine_;
  Variant variant_;
  bool timed_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): runs must repeat
  std::vector<Tensor> tensors_;
  double milliseconds_ = 0;
};

struct Case {
  std::string name;
  std::function<void(Trial&)> run;
};

void addSamplingCases(std::vector<Case>& cases);
void addNmsCases(std::vector<Case>& cases);

}  // namespace graft::test
