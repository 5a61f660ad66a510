// The time of each step of an engine, for tuning.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "engine/cpu/plan/plan.h"

namespace graft::engine::cpu {

class Profile {
 public:
  /// The name is UTF-8. Throws if the file cannot be written.
  explicit Profile(const std::string& file);
  /// Appends a line for each step to the file.
  ~Profile();

  /// One run: the seconds of each step.
  void add(const Plan& plan, std::span<const double> seconds);

 private:
  struct Entry {
    std::string step;
    double flops;
    std::vector<double> seconds;
  };

  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::mutex mutex_;
  std::map<std::pair<size_t, std::string>, size_t> places_;
  std::vector<Entry> entries_;
};

}  // namespace graft::engine::cpu
