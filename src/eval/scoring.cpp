#include "eval/scoring.h"

#include <algorithm>
#include <deque>

#include "image/codecs.h"
#include "support/worker_pool.h"

namespace graft::eval {
namespace {

// What one contender has made of some pictures.
struct Scored {
  /// For each picture, an entry for each tally.
  std::vector<std::vector<Matches>> matches;
  std::vector<double> seconds;
};

class BatchScorer {
 public:
  BatchScorer(const Dataset& dataset, std::span<const Contender> contenders)
      : dataset_(dataset), contenders_(contenders) {
    for (const Contender& contender : contenders) {
      if (contender.model) batch_ = std::max(batch_, contender.model->predictor->batch);
    }
  }

  // Stored results need no picture, and so little time that larger steps pay.
  size_t step() const { return batch_ > 0 ? batch_ : 64; }

  std::vector<Scored> run(std::span<const size_t> indices) {
    std::vector<image::Image> pixels;
    std::vector<Objects> labels;
    std::vector<Scene> scenes;
    for (const size_t index : indices) {
      const Picture& picture = dataset_.pictures[index];
      Scene& scene = scenes.emplace_back(
          Scene{picture.labels, picture.width, picture.height, dataset_.sigmas});
      if (batch_ == 0) continue;
      const image::Image& decoded = pixels.emplace_back(readPicture(picture));
      scene.width = decoded.width();
      scene.height = decoded.height();
      scene.labels =
          labels.emplace_back(dataset_.labelsInPixels(picture, scene.width, scene.height));
    }

    std::vector<Scored> all;
    for (const Contender& contender : contenders_) {
      Scored& scored = all.emplace_back();
      const std::vector<Objects> found = contender.model
                                             ? predict(contender, indices, pixels, scored.seconds)
                                             : std::vector<Objects>();
      for (size_t i = 0; i < indices.size(); ++i) {
        const Objects& objects =
            contender.model ? found[i] : contender.results->objects[indices[i]];
        auto& matches = scored.matches.emplace_back();
        for (const Tally& tally : contender.tallies) {
          matches.push_back(naming(dataset_.pictures[indices[i]].file,
                                   [&] { return match(tally.measure(), scenes[i], objects); }));
        }
      }
    }
    return all;
  }

 private:
  std::vector<Objects> predict(const Contender& contender, std::span<const size_t> indices,
                               std::span<const image::Image> pixels, std::vector<double>& seconds) {
    const Runnable& model = contender.model.value();
    std::vector<predict::Prepared> prepared;
    prepared.reserve(pixels.size());
    for (size_t i = 0; i < pixels.size(); ++i) {
      prepared.push_back(naming(dataset_.pictures[indices[i]].file, [&] {
        return model.predictor->prepare(pixels[i].view(), model.preprocess);
      }));
    }
    // Runs that share a GPU would each be timed with the others' work.
    std::unique_lock turn(gpu_, std::defer_lock);
    if (model.predictor->sessions->usesGpu()) turn.lock();
    return naming(contender.title, [&] { return model.predict(prepared, &seconds); });
  }

  const Dataset& dataset_;
  std::span<const Contender> contenders_;
  size_t batch_ = 0;
  std::mutex gpu_;
};

void record(const Scored& scored, Contender& contender) {
  for (const std::vector<Matches>& matches : scored.matches) {
    float errors = 0;
    for (size_t i = 0; i < matches.size(); ++i) {
      contender.tallies[i].add(matches[i]);
      errors += matches[i].errors / static_cast<float>(matches.size());
    }
    contender.errors.push_back(errors);
  }
  contender.seconds.insert(contender.seconds.end(), scored.seconds.begin(), scored.seconds.end());
}

}  // namespace

image::Image readPicture(const Picture& picture) {
  image::Image decoded = image::readImage(picture.file);
  if (picture.width == 0 ||
      (picture.width == decoded.width() && picture.height == decoded.height())) {
    return decoded;
  }
  const bool turned = picture.width == decoded.height() && picture.height == decoded.width();
  throw badInput("{} has {}x{} pixels, and its labels are for {}x{}", picture.file, decoded.width(),
                 decoded.height(), picture.width, picture.height)
      .hint(turned ? "Graft turns a picture as its EXIF orientation says; if it was labelled "
                     "unturned, remove that entry from the file"
                   : "use the pictures that were labelled, not resized copies");
}

void score(const Dataset& dataset, std::span<const size_t> pictures,
           std::span<Contender> contenders, const Workers& workers) {
  BatchScorer scorer(dataset, contenders);
  WorkerPool pool(workers.count);
  std::deque<std::future<std::vector<Scored>>> pending;
  size_t done = 0;
  for (size_t next = 0; done < pictures.size(); pending.pop_front()) {
    while (next < pictures.size() && pending.size() < 4 * workers.count) {
      const auto batch = pictures.subspan(next, std::min(scorer.step(), pictures.size() - next));
      pending.push_back(pool.submit([&scorer, batch] { return scorer.run(batch); }));
      next += batch.size();
    }
    const std::vector<Scored> scored = pending.front().get();
    for (size_t i = 0; i < contenders.size(); ++i) record(scored[i], contenders[i]);
    done += scored[0].matches.size();
    if (workers.progress) workers.progress(done, pictures.size());
  }
  for (Contender& contender : contenders) {
    for (Tally& tally : contender.tallies) tally.sort();
  }
}

}  // namespace graft::eval
