#include "graft/bench.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "api/compile_in_memory.h"
#include "image/folders.h"
#include "load/loaded_model.h"
#include "passes/execution.h"
#include "passes/feeds.h"
#include "runtime/library.h"
#include "runtime/profile.h"
#include "runtime/time_limit.h"
#include "support/files.h"
#include "support/quantile.h"
#include "support/stopwatch.h"

namespace graft {
namespace {

// One input over and over would stay in the caches, and teach the branch predictor its answers.
constexpr size_t kGeneratedInputs = 8;
constexpr size_t kMaxInputs = 64;
constexpr double kSecondsPerModel = 3;
constexpr int64_t kMinRuns = 10;
constexpr int64_t kMaxRuns = 10000;

void checkOptions(const BenchOptions& options) {
  const auto within = [](const char* name, int64_t value, int64_t maximum) {
    if (value >= 0 && value <= maximum) return;
    throw badInput("{} is {}", name, value).expected(fmt::format("0 to {}", maximum));
  };
  within("--runs", options.runs, 10'000'000);
  within("--warmup", options.warmUp, 10'000'000);
  within("--threads", options.threads, 1024);
  within("--batch", options.batch, 4096);
}

class Contender {
 public:
  Contender(const std::filesystem::path& file, const BenchOptions& options)
      : file_(file),
        loaded_(file, {.ort = options.ort,
                       .threads = options.threads,
                       .onTargets = true,
                       .provider = options.provider,
                       .trial = false}),
        feeds_(makeFeeds(options)),
        outputs_(graph::namesOf(loaded_.model.graph().outputs())),
        session_(open(options)) {}

  const Warnings& warnings() const { return loaded_.origin.warnings; }

  /// Returns milliseconds.
  double run(int64_t turn) const { return run(session_, turn); }

  ModelTiming summary(const std::vector<double>& times) const {
    ModelTiming timing{.model = file_,
                       .median = quantile(times, 0.5),
                       .p10 = quantile(times, 0.1),
                       .p90 = quantile(times, 0.9),
                       .fastest = quantile(times, 0)};
    for (const auto& [name, tensor] : feeds_[0]) {
      TensorInfo& info = timing.inputs.emplace_back(TensorInfo{name, nameOf(tensor.type()), {}});
      for (const int64_t size : tensor.shape()) info.dimensions.push_back(std::to_string(size));
    }
    return timing;
  }

  // The notes slow a run, so they are taken in a session of their own. Its first run warms up.
  std::vector<ModelTiming::Node> profile(int64_t runs) const {
    const TemporaryFolder folder;
    runtime::SessionOptions options = loaded_.session;
    options.profileFolder = folder.path();
    const runtime::Session session = passes::openSession(loaded_.model.toProto(), options);
    for (int64_t turn = 0; turn <= runs; ++turn) run(session, turn);
    std::vector<ModelTiming::Node> nodes;
    double total = 0;
    for (const runtime::NodeTimes& node : runtime::readProfile(session.endProfile())) {
      const auto& times = node.milliseconds;
      if (times.size() < 2) continue;
      nodes.push_back({node.name, node.op, quantile({times.begin() + 1, times.end()}, 0.5)});
      total += nodes.back().median;
    }
    for (ModelTiming::Node& node : nodes) node.share = total > 0 ? node.median / total : 0;
    std::ranges::stable_sort(nodes, std::greater(), &ModelTiming::Node::median);
    return nodes;
  }

 private:
  runtime::Session open(const BenchOptions& options) {
    std::vector<graph::InputShapes> shapes;
    std::ranges::transform(feeds_, std::back_inserter(shapes), passes::shapesOf);
    api::compileIfOnTensorRt(loaded_, shapes, options.samples);
    runtime::Session session = passes::openSession(loaded_.model.toProto(), loaded_.session);
    if (options.warmUp == 0 || options.provider.value_or(Provider::kCpu) == Provider::kCpu) {
      return session;
    }
    // MIGraphX compiles for each new shape, and cuDNN and MIOpen search for kernels.
    std::set<graph::InputShapes> seen;
    for (int64_t turn = 0; turn < std::ssize(shapes); ++turn) {
      if (seen.insert(shapes[turn]).second) run(session, turn);
    }
    return session;
  }

  std::vector<runtime::Tensors> makeFeeds(const BenchOptions& options) {
    loaded_.takeEvidence(options.samples, options.batchAxes);
    loaded_.choosePreprocess(options.preprocess);
    loaded_.chooseSize({options.imageHeight, options.imageWidth});
    const passes::Inputs& inputs = loaded_.inputs();
    const int64_t batch = options.batch > 0 ? options.batch : inputs.batch();
    if (!inputs.hasOpenBatch() && batch != inputs.batch()) {
      throw badInput("--batch is {}, but {} has a fixed batch of {}", batch, file_.string(),
                     inputs.batch())
          .hint("convert it with --dynamic-batch");
    }
    std::vector<runtime::Tensors> feeds;
    // Without --batch, an array is timed as it is given.
    std::erase_if(loaded_.evidence.samples, [&](const passes::SampleFile& file) {
      if (file.arrays.empty() || options.batch > 0 || !inputs.hasOpenBatch()) return false;
      if (feeds.size() < kMaxInputs) feeds.push_back(passes::fitArrays(file, inputs));
      return true;
    });
    if (!feeds.empty() && loaded_.evidence.samples.empty()) return feeds;
    const std::optional<detect::Head> head = loaded_.outputHeadIfAny();
    loaded_.requirePreprocess(head ? &*head : nullptr);
    const auto size = static_cast<size_t>(batch);
    for (const passes::Samples& group : loaded_.samples(head ? &*head : nullptr).groups()) {
      const size_t given = group.givenCount();
      for (size_t first = 0;
           first < (given > 0 ? given : kGeneratedInputs) && feeds.size() * size < kMaxInputs;
           first += size) {
        std::vector<size_t> indices = passes::indicesFrom(first, size);
        for (size_t& index : indices) index %= given > 0 ? given : SIZE_MAX;
        feeds.push_back(group.batch(indices));
      }
    }
    return feeds;
  }

  double run(const runtime::Session& session, int64_t turn) const {
    const runtime::Tensors& feeds = feeds_[turn % std::ssize(feeds_)];
    try {
      const Stopwatch watch;
      session.fetch(feeds, outputs_);
      return 1000 * watch.seconds();
    } catch (const Error& error) {
      throw badInput("{} does not run", file_.string())
          .found(error.message())
          .hint("give inputs that suit it with --sample");
    }
  }

  std::filesystem::path file_;
  load::LoadedModel loaded_;
  std::vector<runtime::Tensors> feeds_;
  std::vector<std::string> outputs_;
  runtime::Session session_;
};

bool sameSizes(const ModelTiming& a, const ModelTiming& b) {
  return std::ranges::is_permutation(a.inputs, b.inputs, {}, &TensorInfo::dimensions,
                                     &TensorInfo::dimensions);
}

}  // namespace

BenchReport bench(const std::vector<std::filesystem::path>& models,
                  const BenchOptions& options) try {
  checkOptions(options);
  if (models.empty()) throw badInput("there is no model to time");
  BenchReport report{.ortVersion = runtime::loadLibrary(options.ort).version};
  image::warnOfSkippedFiles(options.samples, report.warnings);
  std::deque<Contender> contenders;
  for (const std::filesystem::path& file : models) {
    std::ranges::copy(contenders.emplace_back(file, options).warnings(),
                      std::back_inserter(report.warnings));
  }
  for (int64_t turn = 0; turn < options.warmUp; ++turn) {
    for (const Contender& contender : contenders) contender.run(turn);
  }

  // The models take turns, and another goes first each time, so a drift in the machine hits all.
  std::vector<std::vector<double>> times(models.size());
  const Stopwatch watch;
  const auto goesOn = [&](int64_t turn) {
    if (options.runs > 0) return turn < options.runs;
    const double budget = kSecondsPerModel * static_cast<double>(models.size());
    return turn < kMinRuns || (turn < kMaxRuns && watch.seconds() < budget);
  };
  for (; goesOn(report.runs); ++report.runs) {
    for (size_t i = 0; i < models.size(); ++i) {
      const size_t next = (i + static_cast<size_t>(report.runs)) % models.size();
      times[next].push_back(contenders[next].run(report.runs));
    }
  }

  for (size_t i = 0; i < models.size(); ++i) {
    ModelTiming& timing = report.models.emplace_back(contenders[i].summary(times[i]));
    timing.speedup = report.models[0].median / timing.median;
    if (options.profile) timing.nodes = contenders[i].profile(std::min<int64_t>(report.runs, 7));
    if (!sameSizes(timing, report.models[0])) {
      report.warnings.push_back(fmt::format("{} takes inputs of other sizes than {}",
                                            models[i].string(), models[0].string()));
    }
  }
  return report;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
