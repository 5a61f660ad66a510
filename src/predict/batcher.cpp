#include "predict/batcher.h"

namespace graft::predict {

void Batcher::add(ImageView picture, Prepared whole) {
  const std::vector<Window>& windows =
      windows_.emplace_back(windowsOf({picture.height, picture.width}, predictor_.tile));
  push(std::move(whole));
  for (const auto& [left, top, width, height] : std::span(windows).subspan(1)) {
    const Stopwatch watch;
    Prepared tile = predictor_.prepare(
        {picture.pixels + top * picture.stride + size_t{3} * left, width, height, picture.stride},
        predictor_.requirePreprocess());
    summary_.prepareSeconds += watch.seconds();
    push(std::move(tile));
  }
}

void Batcher::push(Prepared image) {
  waiting_.push_back(std::move(image));
  if (waiting_.size() == predictor_.batch) flush();
}

void Batcher::flush() {
  if (waiting_.empty()) return;
  const auto turn = schedule_ == nullptr ? std::unique_lock<std::mutex>() : schedule_->takeTurn();
  const Stopwatch watch;
  std::ranges::move(
      predictor_.infer(schedule_ == nullptr ? Cores::kAll : schedule_->cores, waiting_),
      std::back_inserter(found_));
  summary_.inferSeconds += watch.seconds();
  waiting_.clear();
}

std::vector<std::vector<Detection>> Batcher::finish() {
  flush();
  std::vector<std::vector<Detection>> results;
  auto next = std::make_move_iterator(found_.begin());
  for (const std::vector<Window>& windows : windows_) {
    results.push_back(mergeWindows(windows, {next, next + std::ssize(windows)}));
    next += std::ssize(windows);
  }
  return results;
}

}  // namespace graft::predict
