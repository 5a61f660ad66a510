#include "precision/guard/search.h"

#include <algorithm>

namespace graft::precision {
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

// First the shortest run of the ranking that will do. Errors do not add up evenly, so that run may
// end in one stretch that spoils the others: each before it that passes alone gets a second try.
std::optional<std::vector<size_t>> keepSensitive(const Narrowing& narrowing) {
  std::vector<Stretch> stretches = rankStretches(narrowing);
  std::optional<std::vector<size_t>> best;
  const auto willDo = [&](std::span<const Stretch> wide) {
    std::vector<size_t> tried;
    for (const Stretch& stretch : wide) {
      tried.insert(tried.end(), stretch.places.begin(), stretch.places.end());
    }
    if (!narrowing.passesWithout(tried)) return false;
    best = std::move(tried);
    return true;
  };
  size_t enough = stretches.size();
  for (size_t low = 1; low < enough;) {
    const size_t count = (low + enough) / 2;
    if (willDo(std::span(stretches).first(count))) {
      enough = count;
    } else {
      low = count + 1;
    }
  }
  stretches.resize(enough);
  for (auto i = std::ssize(stretches) - 2; i >= 0; --i) {
    if (stretches[i].error > narrowing.tolerance) continue;
    std::vector<Stretch> others = stretches;
    others.erase(others.begin() + i);
    if (willDo(others)) stretches = std::move(others);
  }
  return best;
}

std::vector<size_t> without(Places all, Places some) {
  std::vector<size_t> rest(all.begin(), all.end());
  std::erase_if(rest, [&](size_t place) { return std::ranges::count(some, place) > 0; });
  return rest;
}

}  // namespace graft::precision
