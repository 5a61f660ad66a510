#include "api/conversion.h"
#include "detect/picture_pixels.h"
#include "passes/feeds.h"
#include "passes/opset.h"
#include "verify/embedding.h"

namespace graft::api {
namespace {

void requirePictureAlone(const passes::Inputs& inputs) {
  for (const passes::Input& input : inputs.all()) {
    if (inputs.image() != nullptr &&
        (&input == inputs.image() || passes::sizeFeed(input, inputs.imageSize().value()))) {
      continue;
    }
    throw badInput("--embed-preprocess needs a model that takes only pictures")
        .found(fmt::format("the input '{}' {}", input.name, describe(input.declared)));
  }
}

}  // namespace

void embedPreprocess(Conversion& conversion) {
  Warnings& warnings = conversion.report.warnings;
  const passes::Inputs inputs = conversion.inputs();
  requirePictureAlone(inputs);
  if (!conversion.settings.preprocess) throw load::unknownPreprocess({});
  const image::Preprocess preprocess = *conversion.settings.preprocess;
  const passes::ImageSize size = inputs.imageSize().value();
  const std::optional<detect::Head> head = conversion.decodedHeadIfAny();
  if (!head) {
    warnings.emplace_back(
        "the model has no head that Graft knows, so its outputs stay as they are");
  }
  if (inputs.hasOpenSize()) {
    warnings.push_back(
        fmt::format("the network now gets each picture at {}x{}; --imgsz sets another size",
                    size.height, size.width));
  }
  const graph::Model original(conversion.model.toProto());
  if (const int64_t needed = passes::opsetForEmbedding(preprocess);
      conversion.model.opset() < needed) {
    if (conversion.options.opset != 0) {
      throw badInput("--opset is {}, but this pre-processing needs {} or more",
                     conversion.options.opset, needed);
    }
    passes::changeOpset(conversion.model, needed);
  }
  graph::Rewriter rewriter(conversion.model, "graft/picture/");
  graph::Builder build(rewriter);
  const passes::EmbeddedPlacement placement = passes::embedPreprocess(build, inputs, preprocess);
  if (head) detect::giveInPicturePixels(build, *head, placement, preprocess, size);
  rewriter.finish();
  if (conversion.options.verify) {
    verify::checkEmbedding(
        {original, inputs, head, preprocess, placement.input->name(), placement.resized->name()},
        conversion.model, conversion.evidence.samples, conversion.session);
  }
  // The outputs no longer show what they are.
  if (head && !conversion.settings.nms) conversion.settings.remember(*head);
  conversion.settings.preprocess = {.fit = image::Fit::kNone, .deviation = {1, 1, 1}};
  conversion.settings.head.imageSize = size;
  detect::writeSettings(conversion.model, conversion.settings);
}

}  // namespace graft::api
