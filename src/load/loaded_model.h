// A model that a command works on, and what has been learnt of it.
#pragma once

#include <optional>

#include "detect/settings.h"
#include "graft/finding.h"
#include "graft/tensor_info.h"
#include "load/preprocess/picture_config.h"
#include "load/source.h"
#include "passes/samples.h"

namespace graft::load {

class LoadedModel {
 public:
  /// Reads the model, with its stored settings, and sorts its nodes. If it stores no
  /// pre-processing, that of a file beside it is taken.
  LoadedModel(const std::filesystem::path& file, runtime::SessionOptions options,
              const ImportOptions& import = {});
  /// Another version of the model, with the same inputs.
  LoadedModel(const LoadedModel& like, graph::Model version);

  /// Takes --sample and --batch-axis. Call it, and chooseSize(), before the inputs are asked for.
  void takeEvidence(std::span<const std::filesystem::path> samples, BatchAxesOption batchAxes);
  /// Takes --preprocess, which is a preset, a file or empty, and stores it in the model. Call it
  /// before chooseSize().
  void choosePreprocess(const std::string& nameOrFile);
  /// The size of an open height and width, from --imgsz. Throws if the model is fixed at another.
  void chooseSize(passes::ImageSize size);

  /// As the graph and the evidence give them, without a run.
  passes::Inputs declaredInputs();
  /// Both are found when first asked for, which may cost some runs.
  const passes::Inputs& inputs();
  const passes::MeasuredShapes& measurement();
  /// Null unless it has been made since the last change.
  const passes::MeasuredShapes* measurementIfAny() const {
    return measurement_ ? &*measurement_ : nullptr;
  }
  /// For inputs that have been found on another model.
  void assumeInputs(passes::Inputs found) { inputs_ = std::move(found); }
  /// Call it after an edit.
  void changed();

  /// Declares a height and width that are open in name only.
  std::vector<Finding> mendOpenSize();
  /// Opens the declared number of rows after a standard NMS, if a run shows it to be untrue.
  std::vector<Finding> mendRowCounts();

  /// Looks through engines, which hide what tells one head from another. Throws if there is none.
  detect::Head findHead(const detect::HeadRequest& request, Warnings& notes);
  /// The head that the outputs have. Throws if there is none.
  detect::Head outputHead(Warnings& notes);
  std::optional<detect::Head> outputHeadIfAny();
  /// The same, but a map of semantic segmentation counts as a head too.
  detect::Head decodedHead(Warnings& notes);
  std::optional<detect::Head> decodedHeadIfAny();
  /// The stored pre-processing, or else the one that the head, which may be null, or a text model
  /// stands for.
  std::optional<image::Preprocess> preprocessFor(const detect::Head* head);
  /// The user's files, and what is generated, prepared for this head. It may be null.
  passes::Samples samples(const detect::Head* head);
  /// Throws if pictures are among the samples, and nothing tells how to prepare them.
  void requirePreprocess(const detect::Head* head);
  /// Of the model as it was read.
  passes::TextRole textRole() const { return textRole_; }
  /// The rules of the NMS inside, as far as the model shows them.
  std::optional<detect::NmsRules> nmsRules() const;

  std::vector<TensorInfo> describeInputs() const;
  std::vector<TensorInfo> describeOutputs() const;

  Origin origin;
  graph::Model model;
  runtime::SessionOptions session;
  detect::Settings settings;
  passes::InputEvidence evidence;

 private:
  void fitProfile();
  /// Of the first input that can be a picture, with kDynamic for an open side.
  std::optional<image::Size> declaredPictureSize() const;
  void adopt(const PictureConfig& config);

  passes::TextRole textRole_ = passes::TextRole::kNone;
  Warnings searchWarnings_;  // about the files beside the model
  std::optional<passes::Inputs> inputs_;
  bool edited_ = false;  // since `inputs_`
  std::optional<passes::MeasuredShapes> measurement_;
};

/// The refusal to guess, with the choices. `warnings` may say why a file was not used.
Error unknownPreprocess(const Warnings& warnings);

}  // namespace graft::load
