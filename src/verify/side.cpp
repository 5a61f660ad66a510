#include "verify/side.h"

#include <algorithm>

#include "passes/engines.h"
#include "passes/execution.h"

namespace graft::verify {

bool Side::givesDetections() const {
  return head && head->isFinal() && head->extras.task != Task::kClassify &&
         head->extras.task != Task::kSemantic;
}

Runner& Side::runner(const Names& inner, runtime::SessionOptions options) {
  options.optimise &= optimises;
  Names names = graph::namesOf(model.graph().outputs());
  Names exposed;
  for (const std::string& name : inner) {
    if (std::ranges::count(names, name) == 0) exposed.push_back(names.emplace_back(name));
  }
  for (Loaded& one : loaded) {
    if (one.inner == exposed && one.optimised == options.optimise) return one.runner;
  }
  const auto open = [&subject = model, exposed, options] {
    if (exposed.empty()) return passes::openAsWritten(subject.toProto(), options);
    if (!passes::needsTensorRt(subject)) {
      return passes::openSession(subject.toProto(), options, exposed);
    }
    graph::Model plain(subject.toProto());  // such an engine may hold values of any type
    passes::expandEngines(plain);
    return passes::openSession(plain.release(), options, exposed);
  };
  loaded.push_back({exposed, options.optimise, Runner(open, inputs, sources, names)});
  return loaded.back().runner;
}

}  // namespace graft::verify
