// A model with one of TensorRT's NMS plugins goes to TensorRT as it is.
#include "api/conversion.h"
#include "compile/tensorrt/legalise.h"
#include "compile/tensorrt/obstacles.h"

namespace graft::api {

void prepareForTensorRt(Conversion& conversion) {
  const passes::Inputs inputs = conversion.inputs();
  compiler::LegaliseOptions options =
      compiler::usualLegaliseOptions(conversion.model, inputs, conversion.session);
  options.keepsOpset = conversion.options.opset != 0;
  const compiler::Legalised legal = compiler::legalise(conversion.model, options);
  ConvertReport& report = conversion.report;
  report.rewritten = legal.rewritten;
  for (const compiler::Obstacle& obstacle : compiler::obstaclesToTensorRt(legal.info)) {
    if (obstacle.isMisread) {
      throw badInput("TensorRT would give other results for {}", obstacle.describe())
          .hint("use --nms onnx, and then `graft compile`, which keeps such nodes out of TensorRT");
    }
    if (obstacle.isPlugin) continue;
    report.warnings.push_back("TensorRT cannot take " + obstacle.describe());
  }
  if (!legal.rewritten.empty()) conversion.changed();
}

}  // namespace graft::api
