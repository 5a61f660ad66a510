// A model, or a file of results, and how it has done so far.
#pragma once

#include "eval/data/coco_results.h"
#include "eval/metrics/tally.h"
#include "eval/pairing.h"
#include "predict/predictor.h"

namespace graft::eval {

/// A model that is ready to be scored. Its session has one thread.
struct Runnable {
  std::shared_ptr<const predict::Predictor> predictor;
  image::Preprocess preprocess;
  Pairing pairing;
  /// Set while pre-processings are tried: a wrong one can give impossible results, which count as
  /// none.
  bool toleratesNonsense = false;

  /// The objects of each picture, best first. `seconds` gets the network's time for each.
  std::vector<Objects> predict(std::span<const predict::Prepared> pictures,
                               std::vector<double>* seconds = nullptr) const;
};

struct Contender {
  std::string title;
  Task task = Task::kDetect;
  /// One of these two is set.
  std::optional<Runnable> model;
  std::shared_ptr<const StoredResults> results;

  /// One for each thing that both it and the labels have: boxes first, then masks or keypoints.
  std::vector<Tally> tallies;
  /// For each picture, in the order of scoring.
  std::vector<float> errors;
  std::vector<double> seconds;
};

/// Both throw if the labels are not for its task, and warn of what they leave unmeasured.
Contender contenderFor(std::string title, Runnable model, const Dataset& dataset,
                       Warnings& warnings);
Contender contenderFor(std::string title, StoredResults results, const Dataset& dataset,
                       Warnings& warnings);

/// 0 unless it is a pose model.
int64_t keypointCount(const detect::Head& head);

}  // namespace graft::eval
