#include "eval/semantic/scoring.h"

#include <bitset>

#include "eval/metrics/bootstrap.h"
#include "image/codecs.h"
#include "image/mask_runs.h"
#include "support/quantile.h"
#include "support/worker_pool.h"

namespace graft::eval {
namespace {

constexpr uint16_t kIgnoredPixel = 255;

struct PixelCounts {
  double labelled = 0;
  double predicted = 0;
  double right = 0;

  double iou() const { return right / (labelled + predicted - right); }
};

// By class, for those that occur.
using PixelTable = std::map<int, PixelCounts>;

PixelTable sumOfTables(std::span<const PixelTable> pictures, std::span<const uint32_t> weights) {
  PixelTable total;
  for (size_t i = 0; i < pictures.size(); ++i) {
    const double weight = weights.empty() ? 1 : weights[i];
    if (weight == 0) continue;
    for (const auto& [label, counts] : pictures[i]) {
      PixelCounts& sum = total[label];
      sum.labelled += weight * counts.labelled;
      sum.predicted += weight * counts.predicted;
      sum.right += weight * counts.right;
    }
  }
  return total;
}

// The mean IoU, and the share of the pixels that are right.
std::array<double, 2> pixelMetrics(const PixelTable& table) {
  double ious = 0;
  PixelCounts all;
  for (const auto& [label, counts] : table) {
    ious += counts.iou();
    all.labelled += counts.labelled;
    all.right += counts.right;
  }
  return {ious / static_cast<double>(table.size()), all.right / all.labelled};
}

// For two classes, 255 is either white or the mark of ignored pixels. It is that mark if 1 is in
// use, unless the masks have soft edges with many greys.
bool areBlackAndWhite(std::span<const MaskedPicture> data) {
  constexpr size_t kManyGreys = 128;
  std::bitset<1 << 16> used;
  for (size_t i = 0; i < data.size() && used.count() < kManyGreys; ++i) {
    for (const uint16_t label : image::readLabelMap(data[i].mask).labels) used.set(label);
  }
  return used[kIgnoredPixel] && (!used[1] || used.count() >= kManyGreys);
}

PixelTable countPixels(const image::LabelMap& truth, std::span<const Detection> found,
                       int64_t classes, const std::filesystem::path& file) {
  std::vector<PixelCounts> counts(size_t{1} << 16);
  const auto height = static_cast<uint32_t>(truth.height);
  for (const Detection& one : found) {
    PixelCounts& own = counts.at(one.classId);
    for (const auto& [first, end] : image::runsOf(one.mask.value())) {
      for (uint32_t at = first; at < end; ++at) {
        const uint16_t label = truth.labels[size_t{at % height} * truth.width + at / height];
        if (label == kIgnoredPixel && classes <= kIgnoredPixel) continue;
        ++counts[label].labelled;
        ++own.predicted;
        own.right += label == one.classId ? 1 : 0;
      }
    }
  }
  PixelTable table;
  for (int label = 0; label < std::ssize(counts); ++label) {
    if (counts[label].labelled + counts[label].predicted == 0) continue;
    if (classes > 0 && label >= classes) {
      throw badInput("{} has the class {}", file.string(), label)
          .expected(
              fmt::format("the model's classes 0 to {}, or 255 for pixels to ignore", classes - 1));
    }
    table[label] = counts[label];
  }
  return table;
}

void describeMaps(const PixelTable& total, std::span<const PixelTable> pictures,
                  const detect::Names& names, ModelEvaluation& entry) {
  const auto [miou, accuracy] = pixelMetrics(total);
  entry.task = Task::kSemantic;
  entry.pairing = "by number";
  entry.metrics = {{"miou", miou}, {"pixel_accuracy", accuracy}};
  for (const auto& [label, counts] : total) {
    if (counts.labelled == 0) continue;
    const auto hasIt = [label](const PixelTable& one) {
      return one.contains(label) && one.at(label).labelled > 0;
    };
    entry.classes.push_back(
        {label < std::ssize(names) ? names[label] : std::to_string(label),
         std::ranges::count_if(pictures, hasIt),
         {{"miou", counts.iou()}, {"pixel_accuracy", counts.right / counts.labelled}}});
  }
}

}  // namespace

void scoreClassMaps(std::span<const MaskedPicture> data,
                    std::span<const std::shared_ptr<const predict::Predictor>> models,
                    const Workers& workers, EvalReport& report) {
  const bool isBinary = models[0]->head.classes == 2 && areBlackAndWhite(data);
  const auto work = [&](size_t i) {
    const image::Image picture = image::readImage(data[i].picture);
    image::LabelMap truth = image::readLabelMap(data[i].mask);
    if (truth.width != picture.width() || truth.height != picture.height()) {
      throw badInput("{} has {}x{} pixels, and its picture {}x{}", data[i].mask.string(),
                     truth.width, truth.height, picture.width(), picture.height());
    }
    for (uint16_t& label : truth.labels) {
      label = isBinary ? static_cast<uint16_t>(label > 127) : label;
    }
    std::pair<std::vector<PixelTable>, std::vector<double>> scored;
    for (const auto& model : models) {
      const predict::Prepared input = model->prepare(picture.view(), model->requirePreprocess());
      scored.first.push_back(
          countPixels(truth, model->infer(predict::Cores::kOne, {&input, 1}, &scored.second)[0],
                      model->head.classes, data[i].mask));
    }
    return scored;
  };
  std::vector<std::vector<PixelTable>> tables(models.size());
  std::vector<std::vector<double>> seconds(models.size());
  forEachInOrder(data.size(), workers.count, work, [&](size_t done, auto scored) {
    for (size_t m = 0; m < models.size(); ++m) {
      tables[m].push_back(std::move(scored.first[m]));
      seconds[m].push_back(scored.second[m]);
    }
    if (workers.progress) workers.progress(done + 1, data.size());
  });

  report.format = "masks";
  report.images = std::ssize(data);
  report.mainMetrics = {"miou", "pixel_accuracy"};
  const auto drawn = [&](size_t m) {
    return resample(data.size(), workers.count, [&](std::span<const uint32_t> weights) {
      return pixelMetrics(sumOfTables(tables[m], weights));
    });
  };
  const Resamples baseline = models.size() > 1 ? drawn(0) : Resamples();
  for (size_t m = 0; m < models.size(); ++m) {
    const PixelTable total = sumOfTables(tables[m], {});
    if (total.empty()) throw badInput("{} has no labelled pixel", report.data.string());
    ModelEvaluation& entry = report.models[m];
    describeMaps(total, tables[m], models[m]->names, entry);
    entry.medianMs = 1000 * quantile(seconds[m], 0.5);
    const Resamples own = m > 0 ? drawn(m) : Resamples();
    for (size_t k = 0; k < 2 && m > 0; ++k) {
      const std::string& name = report.mainMetrics[k];
      const auto [low, high] = differenceInterval(baseline, own, k);
      entry.differences[name] = {entry.metrics[name] - report.models[0].metrics[name], low, high};
    }
  }
  for (const ClassScores& one : report.models[0].classes) report.labels += one.labels;
}

}  // namespace graft::eval
