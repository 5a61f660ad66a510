#include "support/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "support/system.h"

namespace graft {

ProgressBar::ProgressBar() : enabled_(prepareTerminal()) {}

void ProgressBar::show(size_t done, size_t total) {
  if (!enabled_ || done == 0 || done > total) return;
  constexpr size_t kWidth = 30;
  // The time before the first step is that of loading, and a new total starts a new job.
  if (std::exchange(total_, total) != total || done < first_) {
    watch_ = {};
    first_ = done;
  }
  const double rate = static_cast<double>(done - first_) / std::max(watch_.seconds(), 1e-6);
  const auto left = rate > 0 ? static_cast<size_t>(static_cast<double>(total - done) / rate) : 0;
  fmt::print(stderr, "\r[{:<{}}] {}/{}  {:.1f}/s  {}:{:02} left\x1b[K",
             std::string(done * kWidth / total, '#'), kWidth, done, total, rate, left / 60,
             left % 60);
  visible_ = true;
}

void ProgressBar::erase() {
  if (visible_) std::fputs("\r\x1b[K", stderr);
  visible_ = false;
}

}  // namespace graft
