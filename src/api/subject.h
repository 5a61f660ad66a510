// A model that a command works on, and what has been learnt of it.
#pragma once

#include <optional>

#include "api/source.h"
#include "detect/settings.h"
#include "graft/finding.h"
#include "graft/tensor_info.h"
#include "verify/samples.h"

namespace graft::api {

class Subject {
 public:
  /// Reads the model, with its stored settings, and sorts its nodes.
  Subject(const std::filesystem::path& file, runtime::SessionOptions options,
          const ImportOptions& import = {});

  /// Both are found when first asked for. Measuring may cost a run.
  const passes::Inputs& inputs();
  const passes::Survey& survey();
  /// Call it after an edit.
  void changed();

  /// The size of an open height and width, from --imgsz. Throws if the model is fixed at another.
  void chooseSize(passes::ImageSize size);

  /// Open sizes that depend on each other cannot be guessed, so the user's arrays give them.
  void followSamples(std::span<const std::filesystem::path> files);
  void followExample(graph::InputShapes shapes);

  /// Opens the declared number of rows after a standard NMS, if a run shows it to be untrue.
  std::vector<Finding> mendRowCounts();

  /// The head that the outputs have. Throws if there is none.
  detect::Head outputHead(Warnings& notes);
  std::optional<detect::Head> outputHeadIfAny();
  /// The stored pre-processing, or else the one that is usual for the head.
  image::Preprocess preprocessFor(const detect::Head* head) const;
  /// The user's files and then noise, prepared for the head that the outputs have, if any.
  verify::Samples samplesFrom(std::span<const std::filesystem::path> files);
  /// The rules of the NMS inside, as far as the model shows them.
  std::optional<detect::NmsRules> nmsRules() const;

  std::vector<TensorInfo> describeInputs() const;
  std::vector<TensorInfo> describeOutputs() const;

  Origin origin;
  graph::Model model;
  runtime::SessionOptions session;
  detect::Settings settings;

 private:
  void fitProfile();

  graph::InputShapes example_;
  std::optional<passes::Inputs> inputs_;
  std::optional<passes::Survey> survey_;
};

}  // namespace graft::api
