// One conversion in progress, and its steps.
#pragma once

#include <optional>

#include "graft/convert.h"
#include "verify/conversion.h"

namespace graft::api {

struct Conversion : load::LoadedModel {
  Conversion(const std::filesystem::path& file, const ConvertOptions& asked)
      : LoadedModel(
            file, {.ort = asked.ort},
            {.keepDeformConv = asked.fuse || asked.opset >= 19, .keepUnfolded = asked.verify}),
        options(asked),
        dynamicBatch(asked.dynamicBatch) {}

  /// The model as it is now, to hold the next edits against. Nothing without verification.
  std::optional<verify::Original> snapshot();
  /// Throws unless the model computes what `original` does. Adds to the report, and returns
  /// whether anything ran.
  bool checkAgainst(const std::optional<verify::Original>& original, verify::Demand demand);

  const ConvertOptions& options;
  /// As asked for, or as a repair needs it.
  bool dynamicBatch;
  std::optional<detect::NmsPlan> nms;
  /// The outputs of a plugin that is rebuilt in its own form keep their names.
  std::vector<std::string> outputNames;
  std::optional<detect::Head> head;
  ConvertReport report;
};

/// Takes off an NMS that is replaced or must be rebuilt, and finds the head. If NMS is to follow,
/// it plans that and exposes the head.
void prepareHead(Conversion& conversion);

/// Comes after all other edits, and has a check of its own.
void embedPreprocess(Conversion& conversion);

/// Comes before all other edits, which know only standard ops, and has a check of its own.
void lowerOrtOps(Conversion& conversion);
void lower(Conversion& conversion);
void fuse(Conversion& conversion);

/// Rewrites what TensorRT would refuse or misread. It warns of what is still refused, and throws
/// for what is still misread.
void prepareForTensorRt(Conversion& conversion);

}  // namespace graft::api
