#include "precision/guard/scoring.h"

#include <cmath>

#include "passes/execution.h"
#include "passes/feeds.h"

namespace graft::precision {
namespace {

struct ErrorSums {
  double error = 0;
  double total = 0;

  // What is not finite in the reference, such as a mask, must stay as it is.
  void add(const Tensor& expected, const Tensor& actual) {
    if (expected.shape() != actual.shape()) {
      error = INFINITY;
      return;
    }
    const Tensor ours = expected.cast(ElementType::kDouble);
    const Tensor theirs = actual.cast(ElementType::kDouble);
    const bool counts = !isFloating(expected.type());
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; const double x : ours.values<double>()) {
      const double y = theirs.values<double>()[i++];
      if (counts || !std::isfinite(x)) {
        error += x == y || (std::isnan(x) && std::isnan(y)) ? 0 : counts ? 1 : INFINITY;
        continue;
      }
      error += (x - y) * (x - y);
      sum += x;
      squares += x * x;
    }
    const auto count = static_cast<double>(expected.size());
    total += counts ? count : squares - (count > 1 ? sum * sum / count : 0);
  }

  double share() const { return error == 0 ? 0 : error < total ? error / total : 1; }
};

}  // namespace

Versions::Versions(const load::LoadedModel& loaded, float confidence)
    : pattern_(loaded, graph::Model({})),
      rules_(detect::resolve({.confidence = confidence, .iou = 0.7F})) {
  pattern_.session = {.ort = loaded.session.ort, .threads = 1, .bf16 = true};
}

load::LoadedModel Versions::load(const graph::Model& version) const {
  return {pattern_, graph::Model(version.toProto())};
}

std::shared_ptr<const predict::Predictor> Versions::open(const graph::Model& version) const {
  load::LoadedModel loaded = load(version);
  return std::make_shared<predict::Predictor>(predict::Predictor::open(loaded, {.nms = rules_}));
}

runtime::Tensors feedsOf(const passes::Samples& samples, size_t index) {
  return passes::joinFeeds(std::vector(samples.inputs().batch(), samples.sample(index)),
                           samples.inputs());
}

RelativeError::RelativeError(const graph::Model& reference, std::vector<std::string> names,
                             const passes::Samples& samples, std::vector<size_t> indices,
                             const std::filesystem::path& ort)
    : names_(std::move(names)),
      samples_(samples),
      indices_(std::move(indices)),
      options_{.ort = ort, .threads = 1, .bf16 = true} {
  run(reference, [&](size_t, runtime::Tensors values) { expected_.push_back(std::move(values)); });
}

template <class Take>
void RelativeError::run(const graph::Model& model, const Take& take) const {
  const runtime::Session session = passes::openSession(model.toProto(), options_, names_);
  const passes::Inputs inputs = samples_.inputs().after(model);
  const auto work = [&](size_t i) {
    runtime::Tensors feeds = feedsOf(samples_, indices_[i]);
    for (auto& [name, tensor] : feeds) tensor = tensor.cast(inputs.find(name)->type);
    return session.run(feeds, names_);
  };
  forEachSample(indices_.size(), {}, work, take);
}

std::vector<double> RelativeError::of(const graph::Model& version) const {
  std::map<std::string, ErrorSums> sums;
  run(version, [&](size_t i, const runtime::Tensors& values) {
    for (const auto& [name, tensor] : expected_[i]) sums[name].add(tensor, values.at(name));
  });
  std::vector<double> shares;
  shares.reserve(sums.size());
  for (const auto& [name, one] : sums) shares.push_back(one.share());
  return shares;
}

Error tooFewToTell(const std::string& found, const std::string& expected) {
  return badInput("there is too little to tell what a lower precision loses")
      .found(found)
      .expected(expected)
      .hint("give more, like those that the model will see; --max-drop 1 turns the guard off");
}

void requireLabels(int64_t count, const AccuracyOptions& options) {
  const double needed = std::ceil(1 / std::max(maxDropOf(options), 0.001) - 1e-9);
  if (static_cast<double>(count) >= needed) return;
  throw tooFewToTell(fmt::format("{} labels in {}", count, options.data.string()),
                     fmt::format("{} or more, for --max-drop {}", needed, maxDropOf(options)));
}

void requireScore(const std::string& metric, double score, const AccuracyOptions& options) {
  if (score > maxDropOf(options)) return;
  throw badInput("on {} the model scores only {:.3f} in {}, so no loss could show",
                 options.data.string(), score, metric)
      .hint("`graft eval` shows how its classes are paired and its pictures prepared");
}

}  // namespace graft::precision
