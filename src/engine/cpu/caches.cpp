#include "engine/cpu/caches.h"

namespace graft::engine::cpu {

std::shared_ptr<const Plan> PlanCache::find(const Program& program, std::span<const Feed> feeds,
                                            int64_t threads) {
  const auto contentsOf = [&](size_t i) {
    const int64_t bytes =
        program.decidesShapes(i) ? feeds[i].dims.count() * bytesOf(program.inputs()[i].type) : 0;
    return std::string_view(static_cast<const char*>(feeds[i].data), bytes);
  };
  const auto fits = [&](const Entry& entry) {
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (entry.dims[i] != feeds[i].dims || entry.contents[i] != contentsOf(i)) return false;
    }
    return entry.threads == threads;
  };
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find_if(entries_, fits); found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->plan;
  }
  lock.unlock();
  Entry entry{.threads = threads,
              .plan = std::make_shared<const Plan>(program.plan(feeds, threads))};
  for (size_t i = 0; i < feeds.size(); ++i) {
    entry.dims.push_back(feeds[i].dims);
    entry.contents.emplace_back(contentsOf(i));
  }
  lock.lock();
  if (entries_.size() == kLimit) entries_.pop_back();
  return entries_.emplace_front(std::move(entry)).plan;
}

std::shared_ptr<ArenaPool> ArenaPool::shared() {
  static std::mutex mutex;
  static auto& current = *new std::weak_ptr<ArenaPool>;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ArenaPool> arenas = current.lock();
  if (!arenas) current = arenas = std::make_shared<ArenaPool>();
  return arenas;
}

ArenaPool::Loan::Loan(ArenaPool& owner, int64_t bytes) : owner_(owner) {
  {
    const std::scoped_lock lock(owner.mutex_);
    if (!owner.idle_.empty()) arena_.splice(arena_.end(), owner.idle_, owner.idle_.begin());
  }
  if (!arena_.empty() && arena_.front().size() >= bytes) return;
  arena_.clear();
  arena_.emplace_back(bytes);
}

ArenaPool::Loan::~Loan() {
  const std::scoped_lock lock(owner_.mutex_);
  owner_.idle_.splice(owner_.idle_.begin(), arena_);
}

}  // namespace graft::engine::cpu
