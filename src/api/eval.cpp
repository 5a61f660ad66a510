#include "graft/eval.h"

#include <algorithm>

#include "api/open_predictor.h"
#include "eval/page/page.h"
#include "eval/preprocess_search.h"
#include "eval/semantic/scoring.h"
#include "eval/summary.h"
#include "support/files.h"
#include "support/output_guard.h"
#include "support/paths.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "support/worker_pool.h"

namespace graft {
namespace {

eval::PairBy pairByNamed(const std::string& name) {
  if (name.empty()) return eval::PairBy::kEither;
  if (name != "name" && name != "number") {
    throw badInput("--pair-by is '{}'", name).expected("name or number");
  }
  return name == "name" ? eval::PairBy::kName : eval::PairBy::kNumber;
}

class Evaluation {
 public:
  Evaluation(const std::vector<std::filesystem::path>& models, const EvalOptions& options)
      : models_(models), options_(options), pairBy_(pairByNamed(options.pairBy)) {
    constexpr size_t kMostWorkers = 32;
    api::checkThreads(options.threads);
    if (models.empty()) throw badInput("there is no model to evaluate");
    const std::string extension = extensionOf(options.reportFile);
    if (!options.reportFile.empty() && extension != ".html" && extension != ".htm") {
      throw badInput("--report is {}", options.reportFile.string())
          .expected("a file that ends in .html");
    }
    workers_ = {options.threads > 0 ? options.threads : std::min(coreCount(), kMostWorkers),
                options.progress};
    rules_ = detect::resolve({.confidence = options.confidence,
                              .iou = options.iou,
                              .maxDetections = options.maxDetections,
                              .multiLabel = options.multiLabel});
  }

  EvalReport run(const std::filesystem::path& data) {
    report_.data = data;
    predictors_.resize(models_.size());
    forEachModel([&](size_t i, Warnings& warnings) { open(i, warnings); });
    if (std::ranges::any_of(predictors_, givesMap)) return scoreMaps();
    readData();
    checkReportFile();
    forEachModel([&](size_t i, Warnings& warnings) { enter(i, warnings); });
    if (searches()) forEachModel([&](size_t i, Warnings& warnings) { search(i, warnings); });

    eval::score(dataset_, passes::indicesFrom(0, dataset_.pictures.size()), contenders_, workers_);
    eval::summarise(dataset_, contenders_, workers_.count, report_);
    if (!options_.reportFile.empty()) {
      AtomicFile page(options_.reportFile);
      page.write(eval::renderPage(report_, dataset_, contenders_));
      page.commit();
    }
    return std::move(report_);
  }

 private:
  bool searches() const { return options_.preprocess == "auto"; }

  static bool givesMap(const std::shared_ptr<const predict::Predictor>& predictor) {
    return predictor != nullptr && predictor->head.extras.task == Task::kSemantic;
  }

  EvalReport scoreMaps() {
    if (!std::ranges::all_of(predictors_, givesMap)) {
      throw badInput(
          "semantic segmentation has its own metric, so it cannot stand beside other models");
    }
    if (searches() || !options_.classes.empty() || !options_.reportFile.empty() ||
        pairBy_ == eval::PairBy::kName) {
      throw badInput(
          "--preprocess auto, --classes, --pair-by name and --report do not apply to semantic "
          "segmentation");
    }
    eval::scoreClassMaps(
        eval::findMasks(report_.data, {options_.split, options_.images}, report_.warnings),
        predictors_, workers_, report_);
    return std::move(report_);
  }

  // Errors and warnings name the model that they are about.
  template <class Step>
  void forEachModel(const Step& step) {
    for (size_t i = 0; i < models_.size(); ++i) {
      Warnings warnings;
      naming(models_[i].string(), [&] { step(i, warnings); });
      for (const std::string& warning : warnings) {
        report_.warnings.push_back(fmt::format("{}: {}", models_[i].string(), warning));
      }
    }
  }

  void open(size_t index, Warnings& warnings) {
    const std::filesystem::path& file = models_[index];
    ModelEvaluation& entry = report_.models.emplace_back(file);
    hadPreprocess_.push_back(false);
    if (eval::isResultsFile(file)) return;
    DetectorOptions options{.batch = options_.batch,
                            .threads = 1,
                            .ort = options_.ort,
                            .provider = options_.provider,
                            .preprocess = searches() ? "" : options_.preprocess};
    predict::Predictor predictor = api::openPredictor(file, options, rules_);
    hadPreprocess_.back() = predictor.preprocess.has_value();
    if (searches() && !predictor.preprocess) {  // any preset of a classifier also settles its size
      options.preprocess = "imagenet-crop";
      predictor = api::openPredictor(file, options, rules_);
    }
    predictor.requirePreprocess();
    if (!options_.names.empty()) {
      predictor.names = detect::readNames(options_.names, predictor.head.classes);
    }
    warnings = predictor.warnings;
    entry.bytes = predictor.bytes;
    entry.preprocess = predictor.describePreprocess();
    predictors_[index] = std::make_shared<predict::Predictor>(std::move(predictor));
  }

  void readData() {
    eval::DataOptions options{options_.split, options_.images, /*needsPictures=*/false};
    for (const auto& predictor : predictors_) {
      if (predictor == nullptr) continue;
      options.needsPictures = true;
      options.classes = std::max(options.classes, predictor->head.classes);
      options.keypoints = std::max(options.keypoints, eval::keypointCount(predictor->head));
    }
    dataset_ = eval::readDataset(report_.data, options);
    dataset_.keepClasses(options_.classes);
    if (std::ranges::none_of(dataset_.labelCounts(), std::identity())) {
      throw badInput("{} has no label to score", report_.data.string());
    }
    std::ranges::copy(dataset_.warnings, std::back_inserter(report_.warnings));
  }

  void checkReportFile() const {
    if (options_.reportFile.empty()) return;
    OutputGuard guard;
    if (std::error_code ignored; std::filesystem::exists(options_.reportFile, ignored)) {
      guard.addInput(options_.names, "the file of --names");
      for (size_t i = 0; i < models_.size(); ++i) {
        for (const auto& file :
             predictors_[i] == nullptr ? std::vector{models_[i]} : predictors_[i]->files) {
          guard.addInput(file, "a file of a model");
        }
      }
      for (const std::string& file : dataset_.files) guard.addInput(file, "a file of the labels");
      for (const eval::Picture& picture : dataset_.pictures) {
        guard.addInput(picture.file, "a picture");
      }
    }
    guard.addOutput(options_.reportFile, "--report");
  }

  void enter(size_t index, Warnings& warnings) {
    const std::string title = models_[index].string();
    if (const auto& predictor = predictors_[index]) {
      eval::Contender& contender = contenders_.emplace_back(eval::contenderFor(
          title, {predictor, predictor->requirePreprocess()}, dataset_, warnings));
      eval::Pairing& pairing = contender.model.value().pairing;
      pairing =
          eval::pairClasses(predictor->names, predictor->head.classes, dataset_, pairBy_, warnings);
      report_.models[index].pairing = pairing.method;
    } else {
      contenders_.push_back(eval::contenderFor(title, eval::readResults(models_[index], dataset_),
                                               dataset_, warnings));
      report_.models[index].pairing = "by category id";
      report_.models[index].bytes = sizeOfFile(models_[index]);
    }
    if ((contenders_[0].task == Task::kOriented) != (contenders_.back().task == Task::kOriented)) {
      throw badInput(
          "oriented and upright boxes have different metrics, so it cannot stand beside {}",
          contenders_[0].title);
    }
  }

  void search(size_t index, Warnings& warnings) {
    eval::Contender& contender = contenders_[index];
    if (!contender.model) return;
    ModelEvaluation& entry = report_.models[index];
    entry.trials =
        eval::searchPreprocess(contender, hadPreprocess_[index], dataset_, workers_, warnings);
    const std::string& best = entry.trials[0].name;
    if (best == eval::kOwnPreprocess) return;
    entry.preprocess =
        fmt::format("{}; from --preprocess {}", image::inWords(contender.model->preprocess), best);
    const std::filesystem::path& model = models_[index];
    const std::filesystem::path stem = normalPath(model / "x").parent_path().replace_extension();
    const auto word = [](const std::string& path) {
      return shellWord(path.starts_with('-') ? "./" + path : path);
    };
    entry.command = fmt::format("graft convert {} -o {} --preprocess {}", word(model.string()),
                                word(fmt::format("{}-{}.onnx", stem.string(), best)), best);
  }

  const std::vector<std::filesystem::path>& models_;
  const EvalOptions& options_;
  eval::PairBy pairBy_;
  eval::Workers workers_;
  detect::NmsRules rules_;
  /// For each model. A file of results has no predictor.
  std::vector<std::shared_ptr<const predict::Predictor>> predictors_;
  std::vector<bool> hadPreprocess_;
  eval::Dataset dataset_;
  std::vector<eval::Contender> contenders_;
  EvalReport report_;
};

}  // namespace

EvalReport evaluate(const std::vector<std::filesystem::path>& models,
                    const std::filesystem::path& data, const EvalOptions& options) {
  const Stopwatch watch;
  EvalReport report = Evaluation(models, options).run(data);
  report.seconds = watch.seconds();
  return report;
}

}  // namespace graft
