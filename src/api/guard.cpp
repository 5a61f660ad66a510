#include "api/guard.h"

#include <algorithm>
#include <numeric>

namespace graft::api {
namespace {

struct Stretch {
  Places places;
  double error;
  double cost;
};

// Halves the stretch with the most at stake again and again, and puts first those that cost little
// and err much. Errors add as squares.
std::vector<Stretch> rankStretches(const Narrowing& narrowing) {
  const auto measured = [&](Places part) {
    return Stretch{part, narrowing.errorOf(part), narrowing.costOf(part)};
  };
  const auto atStake = [](const Stretch& s) { return s.places.size() > 1 ? s.error * s.cost : -1; };
  std::vector<Stretch> stretches = {{narrowing.places, 1, 1}};
  while (stretches.size() < std::min(narrowing.stretches, narrowing.places.size())) {
    const auto worst = std::ranges::max_element(stretches, {}, atStake);
    const Places whole = worst->places;
    *worst = measured(whole.first(whole.size() / 2));
    stretches.push_back(measured(whole.subspan(whole.size() / 2)));
  }
  std::ranges::stable_sort(stretches, std::greater(),
                           [](const Stretch& s) { return s.error * s.error / s.cost; });
  return stretches;
}

}  // namespace

std::optional<Kept> keepSensitive(const Narrowing& narrowing) {
  const std::vector<Stretch> stretches = rankStretches(narrowing);
  std::optional<Kept> best;
  for (size_t low = 1, high = stretches.size(); low < high;) {
    const size_t count = (low + high) / 2;
    Kept tried;
    for (const Stretch& stretch : std::span(stretches).first(count)) {
      tried.places.insert(tried.places.end(), stretch.places.begin(), stretch.places.end());
    }
    tried.result = narrowing.measureWithout(tried.places);
    if (tried.result.found.empty()) {
      best = std::move(tried);
      high = count;
    } else {
      low = count + 1;
    }
  }
  return best;
}

std::vector<runtime::Tensors> batchesOf(const verify::Samples& samples, size_t least) {
  constexpr size_t kMostImages = 64;
  const auto size = static_cast<size_t>(samples.inputs().batch());
  std::vector<runtime::Tensors> batches;
  for (size_t first = 0; first < std::clamp(samples.givenCount(), least, kMostImages);
       first += size) {
    std::vector<size_t> indices(size);
    std::iota(indices.begin(), indices.end(), first);
    batches.push_back(samples.batch(indices));
  }
  return batches;
}

}  // namespace graft::api
