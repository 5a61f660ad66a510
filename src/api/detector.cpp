#include <algorithm>

#include "api/compile_in_memory.h"
#include "api/open_predictor.h"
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
                                      const std::optional<detect::NmsRules>& nms) try {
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
  predict::Predictor predictor =
      predict::Predictor::open(loaded, {options.batch, options.confidence, nms, finish});
  if (!options.preprocess.empty())
    predictor.preprocessSource = "--preprocess " + options.preprocess;
  return predictor;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options)
    : state_(std::make_shared<State>(State{api::openPredictor(model, options)})) {}

std::string Detector::preprocessing() const { return state_->describePreprocess(); }

Task Detector::task() const { return state_->head.extras.task; }

const std::vector<std::string>& Detector::warnings() const { return state_->warnings; }

std::vector<std::vector<Detection>> Detector::detect(std::span<const ImageView> pictures) const {
  std::vector<std::vector<Detection>> results;
  for (size_t first = 0; first < pictures.size(); first += state_->batch) {
    std::vector<predict::Prepared> images;
    for (const ImageView& picture :
         pictures.subspan(first, std::min(state_->batch, pictures.size() - first))) {
      images.push_back(state_->prepare(picture, state_->requirePreprocess()));
    }
    std::ranges::move(state_->infer(state_->session, images), std::back_inserter(results));
  }
  return results;
}

}  // namespace graft
