#include "graft/verify.h"

#include "image/folders.h"
#include "runtime/time_limit.h"
#include "verify/two_models.h"

namespace graft {

VerifyReport verifyModels(const std::filesystem::path& first, const std::filesystem::path& second,
                          const VerifyOptions& options) try {
  if (const double tolerance = options.tolerance.value_or(1); !(tolerance > 0)) {
    throw badInput("--tolerance is {}", tolerance).expected("a number above 0");
  }
  std::array models = {load::LoadedModel(first, {.ort = options.ort}),
                       load::LoadedModel(second, {.ort = options.ort})};
  for (load::LoadedModel& one : models) one.choosePreprocess(options.preprocess);
  verify::FileVerdict verdict =
      verify::compareFiles(models, {options.samples, options.tolerance, options.batchAxes});
  image::warnOfSkippedFiles(options.samples, verdict.report.unchecked);
  const Verification& all = verdict.report;
  return {.agree = all.done,
          .difference = verdict.difference,
          .node = verdict.mismatch ? verdict.mismatch->node : "",
          .batchSizes = all.batchSizes,
          .largestDifference = all.largestDifference,
          .detections = all.detections,
          .ties = verdict.ties,
          .unchecked = all.unchecked,
          .outputs = all.outputs};
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
