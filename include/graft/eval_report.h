// What evaluate() finds. docs/accuracy.md defines each metric.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graft/task.h"

namespace graft {

/// A model's metric minus that of the first model, and the 95% interval of that.
struct MetricDifference {
  double difference = 0;
  double low = 0;
  double high = 0;
};

struct ClassScores {
  std::string name;
  int64_t labels = 0;
  std::map<std::string, double> metrics;
};

struct PreprocessTrial {
  /// Of a preset, or "its own".
  std::string name;
  std::string metric;
  double score = 0;
  /// Those that it was tried on, before it won or fell behind.
  int64_t images = 0;
};

struct ModelEvaluation {
  std::filesystem::path model;
  Task task = Task::kDetect;
  /// From 0 to 1, by names like "map50_95", "mask_map50" and "top1".
  std::map<std::string, double> metrics;
  /// Of the network, or of all steps of OCR, for one picture on one thread. Unset for a file of
  /// results.
  std::optional<double> medianMs;
  /// Of its files.
  uint64_t bytes = 0;
  /// In the main metrics. Empty for the first model.
  std::map<std::string, MetricDifference> differences;
  /// Those that have labels.
  std::vector<ClassScores> classes;
  /// How its classes were paired with the data's, and how its pictures were prepared, in words.
  std::string pairing;
  std::string preprocess;
  /// With `preprocess` set to "auto": the trials, best first, and the command that stores the best.
  /// That is empty if the model has it already.
  std::vector<PreprocessTrial> trials;
  std::string command;
};

struct EvalReport {
  std::filesystem::path data;
  /// "yolo", "coco", "voc", "folders" or "masks"; for text, "icdar" or "paddleocr".
  std::string format;
  int64_t images = 0;
  int64_t labels = 0;
  /// The pictures that have no label.
  int64_t backgrounds = 0;
  /// The names of those that matter most, in order.
  std::vector<std::string> mainMetrics;
  std::vector<ModelEvaluation> models;
  std::vector<std::string> warnings;
  double seconds = 0;
};

}  // namespace graft
