#include "compile/tensorrt/trtexec.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graft::compiler {

std::string trtexecCommand(const TrtexecBuild& build) {
  std::string command = fmt::format("trtexec --onnx={0}.onnx --saveEngine={0}.plan", build.name);
  for (const auto& [which, flag] : {std::pair{0, "min"}, {1, "opt"}, {2, "max"}}) {
    std::vector<std::string> entries;
    for (size_t i = 0; i < build.profile.size(); ++i) {
      const passes::ShapeRange& range = build.profile[i];
      const bool isShapeTensor = !range.values[0].empty();
      if (!isShapeTensor && range.shapes[0] == range.shapes[2]) continue;
      const Shape numbers = isShapeTensor ? range.integerValues()[which] : range.shapes[which];
      entries.push_back(fmt::format("{}:{}", build.inputs[i], fmt::join(numbers, "x")));
    }
    if (!entries.empty()) command += fmt::format(" '--{}Shapes={}'", flag, fmt::join(entries, ","));
  }
  // 8.6 uses only the precisions that it is allowed; 10 can follow the graph's; 11 always does.
  if (build.version == 8 && build.hasHalf) command += " --fp16";
  if (build.version == 8 && build.isQuantised) command += " --int8";
  if (build.version == 10) command += " --stronglyTyped";
  // TF32 has only float16's digits. The trial run would feed random numbers, even as indices.
  command += " --noTF32 --skipInference";
  // Without a unit, the number counts in MiB in some releases and in bytes in others.
  if (build.workspace > 0) command += fmt::format(" --memPoolSize=workspace:{}M", build.workspace);
  return command;
}

}  // namespace graft::compiler
