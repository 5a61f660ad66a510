// The parts of compile().
#pragma once

#include <functional>
#include <span>

#include "api/subject.h"
#include "compile/assemble.h"
#include "compile/profiles.h"
#include "graft/compile.h"

namespace graft::api {

using Trials = std::vector<compiler::Trial>;

/// From --shape, the NumPy files among `samples`, or the stored ranges; the usual shapes come
/// first. An open input that has none of these throws if `required`, and otherwise gets two common
/// shapes.
Trials trialsFor(Subject& subject, const std::map<std::string, MinOptMax>& shapes,
                 std::span<const std::filesystem::path> samples, bool required);

/// The shapes that the trials span.
passes::ShapeRanges rangesOf(const graph::Model& model, const Trials& trials);

/// Throws unless the two agree in each trial. One is the other with Engine nodes, which run on the
/// CPU here.
Verification checkEngines(const graph::Model& plain, const graph::Model& compiled,
                          const Trials& trials, const runtime::SessionOptions& options);

/// Makes the compiled model, with these layers in bfloat16.
using Assemble = std::function<graph::Model(const compiler::NodeSet&)>;

/// The compiled model with as much in bfloat16 as the tolerance allows on the user's samples.
graph::Model narrowEngines(Subject& subject, const compiler::Facts& facts,
                           const compiler::Partition& partition, const CompileOptions& options,
                           const Assemble& assemble, Bf16Report& report);

/// A page of HTML, or only its picture as SVG.
std::string drawPartition(const CompileReport& report, const compiler::Partition& partition,
                          const std::string& title, bool pictureOnly);

}  // namespace graft::api
