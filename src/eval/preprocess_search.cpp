#include "eval/preprocess_search.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "eval/metrics/bootstrap.h"
#include "image/presets.h"
#include "passes/samples.h"

namespace graft::eval {
namespace {

// A data set is often sorted by class, so its first pictures are no fair sample.
std::vector<size_t> shuffledPictures(size_t count) {
  std::vector<size_t> order = passes::indicesFrom(0, count);
  std::mt19937 random(count);
  for (size_t i = 1; i < count; ++i) std::swap(order[i], order[random() % (i + 1)]);
  return order;
}

std::vector<Contender> variantsOf(const Contender& contender, bool hasOwn) {
  const Runnable& model = contender.model.value();
  std::vector<Contender> variants;
  if (hasOwn) variants.emplace_back(contender).title = kOwnPreprocess;
  for (const image::Preset& preset : image::presets()) {
    const image::Preprocess& how = preset.preprocess;
    // A detector must see the whole picture.
    if ((how.crops() && contender.task != Task::kClassify) ||
        (how.multiple > 0 && !model.predictor->takesAnySize) ||
        (hasOwn && how == model.preprocess)) {
      continue;
    }
    Contender& variant = variants.emplace_back(contender);
    variant.title = preset.name;
    variant.model.value().preprocess = how;
    variant.model.value().toleratesNonsense = true;
  }
  return variants;
}

std::array<double, 2> scoresOf(const Contender& variant) {
  std::array<double, 2> scores = variant.tallies.back().headline();
  std::ranges::replace_if(scores, [](double score) { return std::isnan(score); }, 0);
  return scores;
}

PreprocessTrial trialOf(const Contender& variant) {
  const Tally& tally = variant.tallies.back();
  return {variant.title, tally.headlineNames()[0], scoresOf(variant)[0],
          static_cast<int64_t>(tally.pictures())};
}

}  // namespace

std::vector<PreprocessTrial> searchPreprocess(Contender& contender, bool hasOwn,
                                              const Dataset& dataset, const Workers& workers,
                                              Warnings& warnings) {
  constexpr size_t kFirstSample = 32;
  constexpr size_t kLargestSample = 512;
  const std::vector<size_t> order = shuffledPictures(dataset.pictures.size());
  const size_t limit = std::min(kLargestSample, order.size());
  std::vector<Contender> left = variantsOf(contender, hasOwn);
  std::vector<PreprocessTrial> dropped;  // worst first
  for (size_t done = 0; done < limit && left.size() > 1;) {
    const size_t end = std::min(std::max(kFirstSample, 2 * done), limit);
    score(dataset, std::span(order).subspan(done, end - done), left, workers);
    done = end;
    std::ranges::stable_sort(left, std::greater(), scoresOf);
    const Resamples best = resample(left[0].tallies.back(), workers.count);
    // With so many comparisons some are flukes, so an early one must show more than a difference.
    const double margin = done < limit ? 0.05 * scoresOf(left[0])[0] : 0;
    for (size_t i = left.size(); i-- > 1;) {
      if (differenceInterval(best, resample(left[i].tallies.back(), workers.count), 0).high >=
          -margin) {
        continue;
      }
      dropped.push_back(trialOf(left[i]));
      left.erase(left.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  if (scoresOf(left[0])[0] == 0) {
    throw badInput("it scores 0 with every pre-processing that Graft knows")
        .hint("check that its classes are the data's, in the order of --names");
  }

  std::vector<PreprocessTrial> trials;
  std::ranges::transform(left, std::back_inserter(trials), trialOf);
  if (left.size() > 1) {
    std::vector<std::string> names;
    std::ranges::transform(std::span(left).subspan(1), std::back_inserter(names),
                           &Contender::title);
    warnings.push_back(fmt::format("{} pictures do not show that {} is better than {}",
                                   trials[0].images, trials[0].name, fmt::join(names, ", ")));
  }
  trials.insert(trials.end(), dropped.rbegin(), dropped.rend());
  contender.model.value().preprocess = left[0].model.value().preprocess;
  return trials;
}

}  // namespace graft::eval
