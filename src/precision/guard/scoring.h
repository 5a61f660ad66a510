// What the task metrics share.
#pragma once

#include <deque>

#include "precision/guard/task_metric.h"
#include "predict/predictor.h"
#include "support/worker_pool.h"

namespace graft::precision {

/// Opens versions of one model as `graft eval` would open their files.
class Versions {
 public:
  Versions(const load::LoadedModel& loaded, float confidence);

  std::shared_ptr<const predict::Predictor> open(const graph::Model& version) const;

 private:
  load::LoadedModel pattern_;
  detect::NmsRules rules_;
};

/// One sample, repeated if the model's batch is fixed above 1.
runtime::Tensors feedsOf(const passes::Samples& samples, size_t index);

/// work(0) to work(count - 1) run on all cores, and take() gets their results in order.
template <class Work, class Take>
void forEachInOrder(size_t count, const AccuracyOptions& options, const Work& work,
                    const Take& take) {
  WorkerPool pool(coreCount());
  std::deque<std::future<decltype(work(0))>> pending;
  for (size_t next = 0, done = 0; done < count; pending.pop_front()) {
    for (; next < count && pending.size() < 2 * coreCount(); ++next) {
      pending.push_back(pool.submit([&work, next] { return work(next); }));
    }
    take(done++, pending.front().get());
    if (options.progress) options.progress(done, count);
  }
}

/// The error of some values as a share of their variance, on some samples.
class RelativeError {
 public:
  RelativeError(const graph::Model& reference, std::vector<std::string> names,
                const passes::Samples& samples, std::vector<size_t> indices,
                const std::filesystem::path& ort);

  /// For each value. For integers, it is the share that has changed.
  std::vector<double> of(const graph::Model& version) const;

 private:
  template <class Take>
  void run(const graph::Model& model, const Take& take) const;

  std::vector<std::string> names_;
  passes::Samples samples_;
  std::vector<size_t> indices_;
  runtime::SessionOptions options_;
  std::vector<runtime::Tensors> expected_;
};

Error tooFewToTell(const std::string& found, const std::string& expected);

}  // namespace graft::precision
