// What a text detector or a recogniser loses.
#include "eval/text/scoring.h"
#include "precision/guard/scoring.h"

namespace graft::precision {
namespace {

// A detector is scored by its boxes. A recogniser reads the lines that --det finds, or else the
// labelled ones.
class LabelledText final : public TaskMetric {
 public:
  LabelledText(const load::LoadedModel& loaded, passes::TextRole role, AccuracyOptions options)
      : options_(std::move(options)),
        role_(role),
        versions_(loaded, 0),
        dataset_(eval::readTextDataset(options_.data, {})) {
    const bool reads = role == passes::TextRole::kRecogniser;
    requireLabels(reads ? dataset_.wordCount() : dataset_.labelCount(), options_);
    if (reads && !options_.textDetector.empty() && !dataset_.isCropped) {
      load::LoadedModel detector(options_.textDetector, {.ort = loaded.session.ort, .threads = 1});
      reader_.detector = std::make_shared<ocr::LineDetector>(detector);
    }
    before_ = score(loaded.model);
    names_ = eval::textMetricNames(reader_);
    names_.resize(reads ? 2 : 1);
    requireScore(names_[0], before_.at(names_[0]), options_);
  }

  AccuracyReport measure(const graph::Model& version) override {
    const std::map<std::string, double> after = score(version);
    const auto dropOf = [&](const std::string& name) { return before_.at(name) - after.at(name); };
    const std::string worst = std::ranges::max(names_, {}, dropOf);
    return {.metric = worst,
            .samples = std::ssize(dataset_.pictures),
            .drop = dropOf(worst),
            .maxDrop = maxDropOf(options_),
            .before = before_.at(worst),
            .after = after.at(worst)};
  }

 private:
  std::map<std::string, double> score(const graph::Model& version) {
    load::LoadedModel loaded = versions_.load(version);
    if (role_ == passes::TextRole::kDetector) {
      reader_.detector = std::make_shared<ocr::LineDetector>(loaded);
    } else {
      reader_.recogniser = std::make_shared<ocr::Recogniser>(loaded, options_.dictionary);
    }
    return eval::scoreText(dataset_, reader_, {coreCount(), options_.progress}).metrics;
  }

  AccuracyOptions options_;
  passes::TextRole role_;
  Versions versions_;
  eval::TextDataset dataset_;
  ocr::Reader reader_;
  std::vector<std::string> names_;
  std::map<std::string, double> before_;
};

// The original's boxes are the labels.
class TextBoxAgreement final : public SampleMetric {
 public:
  TextBoxAgreement(const load::LoadedModel& loaded, const passes::Samples& samples,
                   std::vector<size_t> indices, const AccuracyOptions& options)
      : SampleMetric(samples, std::move(indices), options), versions_(loaded, 0) {
    requireSamples(4);
    size_t count = 0;
    detect(loaded.model, [&](size_t, const std::vector<TextLine>& lines) {
      std::vector<eval::TextLabel>& labels = labels_.emplace_back(lines.size());
      for (size_t i = 0; i < lines.size(); ++i) {
        for (const auto& [x, y] : lines[i].polygon) labels[i].polygon.push_back({x, y});
      }
      count += lines.size();
    });
    requireFound(count, "lines of text");
  }

  // A line that is split or joined anew is about as likely to have become right as wrong.
  AccuracyReport measure(const graph::Model& version) override {
    eval::TextTally tally;
    detect(version, [&](size_t i, const auto& lines) { tally.add(labels_[i], lines); });
    return reportOf("box_hmean", (1 - tally.boxes.hmean()) / 2);
  }

 private:
  template <class Take>
  void detect(const graph::Model& model, const Take& take) const {
    load::LoadedModel loaded = versions_.load(model);
    const ocr::LineDetector detector(loaded);
    const auto work = [&](size_t i) {
      std::vector<TextLine> lines;
      for (const RotatedBox& box :
           detector.find(feedsOf(samples_, indices_[i]).begin()->second, ocr::Cores::kOne)) {
        lines.push_back({ocr::polygonOf(box, {image::kLargestSide, image::kLargestSide})});
      }
      return lines;
    };
    forEachSample(indices_.size(), options_, work, take);
  }

  Versions versions_;
  std::vector<std::vector<eval::TextLabel>> labels_;
};

// The original's words are the labels. One that changes counts by how sure the original was of its
// least sure character, since the words that it doubts are often wrong already.
class WordAgreement final : public SampleMetric {
 public:
  WordAgreement(const load::LoadedModel& loaded, const passes::Samples& samples,
                std::vector<size_t> indices, const AccuracyOptions& options)
      : SampleMetric(samples, std::move(indices), options), versions_(loaded, 0) {
    read(loaded.model, [&](size_t, std::vector<Word> words) {
      count_ += expected_.emplace_back(std::move(words)).size();
    });
    requireFound(count_, "words");
  }

  AccuracyReport measure(const graph::Model& version) override {
    double lost = 0;
    read(version, [&](size_t i, std::vector<Word> words) {
      for (const Word& word : expected_[i]) {
        const auto same = std::ranges::find(words, word.labels, &Word::labels);
        if (same == words.end()) {
          lost += word.score;
        } else {
          words.erase(same);
        }
      }
    });
    return reportOf("word_recall", lost / static_cast<double>(count_));
  }

 private:
  struct Word {
    std::vector<int64_t> labels;
    float score = 1;
  };

  // The last class is the space, so this needs no dictionary.
  template <class Take>
  void read(const graph::Model& model, const Take& take) const {
    load::LoadedModel loaded = versions_.load(model);
    const ocr::Recogniser recogniser(loaded, std::nullopt);
    const auto work = [&](size_t i) {
      const Tensor line = feedsOf(samples_, indices_[i]).begin()->second;
      std::vector<Word> words(1);
      for (const ocr::Step& step : ocr::collapse(recogniser.classify(line, ocr::Cores::kOne)[0])) {
        words.back().score = std::min(words.back().score, step.score);
        if (step.label == recogniser.classes() - 1) {
          words.push_back({.score = step.score});
        } else {
          words.back().labels.push_back(step.label);
        }
      }
      std::erase_if(words, [](const Word& word) { return word.labels.empty(); });
      return words;
    };
    forEachSample(indices_.size(), options_, work, take);
  }

  Versions versions_;
  std::vector<std::vector<Word>> expected_;
  size_t count_ = 0;
};

}  // namespace

std::unique_ptr<TaskMetric> textMetric(const load::LoadedModel& loaded, passes::TextRole role,
                                       const passes::Samples& samples, std::vector<size_t> indices,
                                       const AccuracyOptions& options) {
  if (!options.data.empty()) return std::make_unique<LabelledText>(loaded, role, options);
  if (role == passes::TextRole::kDetector) {
    return std::make_unique<TextBoxAgreement>(loaded, samples, std::move(indices), options);
  }
  return std::make_unique<WordAgreement>(loaded, samples, std::move(indices), options);
}

}  // namespace graft::precision
