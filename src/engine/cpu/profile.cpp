#include "engine/cpu/profile.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "engine/paths.h"

namespace graft::engine::cpu {
namespace {

FILE* openToAppend(const std::string& file) {
#ifdef _WIN32
  return _wfopen(pathFromUtf8(file).c_str(), L"ab");
#else
  return std::fopen(file.c_str(), "a");
#endif
}

}  // namespace

Profile::Profile(const std::string& file) : file_(openToAppend(file), std::fclose) {
  if (!file_) fail("the profile ", file, " cannot be written: ", std::strerror(errno));
}

Profile::~Profile() {
  for (Entry& entry : entries_) {
    const auto middle = entry.seconds.begin() + std::ssize(entry.seconds) / 2;
    std::ranges::nth_element(entry.seconds, middle);
    std::fprintf(file_.get(), "%s\t%.0f\t%.4f\n", entry.step.c_str(), entry.flops, *middle * 1000);
  }
}

void Profile::add(const Plan& plan, std::span<const double> seconds) {
  constexpr size_t kMaxRuns = 1000;
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Plan::Step& step = plan.steps[i];
    const std::string text = (step.node == nullptr ? "edge" : step.node->describe()) + "\t" +
                             step.call.method + "\t" +
                             op::detail::text(step.views[1].dims.shape()) + "\t" +
                             op::detail::text(step.views[0].dims.shape());
    const auto [place, isNew] = places_.try_emplace({i, text}, entries_.size());
    if (isNew) entries_.push_back({text, step.call.flops});
    std::vector<double>& times = entries_[place->second].seconds;
    if (times.size() < kMaxRuns) times.push_back(seconds[i]);
  }
}

}  // namespace graft::engine::cpu
