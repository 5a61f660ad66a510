#include <algorithm>

#include "api/compile_in_memory.h"
#include "api/open_predictor.h"
#include "predict/batcher.h"
#include "runtime/time_limit.h"

namespace graft {

void api::checkThreads(int threads) {
  constexpr int kMaxThreads = 1024;
  if (threads < 0 || threads > kMaxThreads) {
    throw badInput("--threads is {}", threads).expected(fmt::format("1 to {}", kMaxThreads));
  }
}

predict::Predictor api::openPredictor(const std::filesystem::path& file,
                                      const DetectorOptions& options,
                                      const std::optional<detect::NmsRules>& nms, bool raw) try {
  checkThreads(options.threads);
  load::LoadedModel loaded(file, {.ort = options.ort,
                                  .threads = options.threads,
                                  .onTargets = true,
                                  .provider = options.provider,
                                  .trial = false});
  loaded.choosePreprocess(options.preprocess);
  const auto finish = [](load::LoadedModel& edited, std::span<const graph::InputShapes> shapes) {
    compileIfOnTensorRt(edited, shapes);
  };
  predict::Predictor predictor = predict::Predictor::open(
      loaded, {options.batch, options.confidence, nms, finish, options.tile, raw});
  if (!options.preprocess.empty()) {
    predictor.preprocessSource = "--preprocess " + options.preprocess;
  }
  return predictor;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

const predict::Predictor& api::OpenDetector::requireDecoder() const {
  if (!decoder) throw Error(refusal.value());
  return *decoder;
}

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options) {
  const auto state = std::make_shared<State>();
  if (options.rawOutputs) state->raw = api::openPredictor(model, options, {}, /*raw=*/true);
  try {
    state->decoder = api::openPredictor(model, options);
  } catch (const Error& error) {
    if (!state->raw) throw;
    state->refusal = error;
    state->raw->warnings.push_back("the outputs are saved, but not decoded: " + error.message());
  }
  state_ = state;
}

std::string Detector::preprocessing() const { return state_->main().describePreprocess(); }

Task Detector::task() const { return state_->main().head.extras.task; }

const std::vector<std::string>& Detector::warnings() const { return state_->main().warnings; }

std::vector<std::vector<Detection>> Detector::detect(std::span<const ImageView> pictures) const {
  const predict::Predictor& decoder = state_->requireDecoder();
  RunSummary times;
  predict::Batcher batcher(decoder, nullptr, times);
  for (const ImageView& picture : pictures) {
    batcher.add(picture, decoder.prepare(picture, decoder.requirePreprocess()));
  }
  return batcher.finish();
}

}  // namespace graft
