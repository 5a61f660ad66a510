#include "predict/sessions.h"

#include "passes/execution.h"
#include "support/memory.h"
#include "support/worker_pool.h"

namespace graft::predict {

Sessions::Sessions(onnx::ModelProto model, runtime::SessionOptions options, bool usesGpu)
    : options_(std::move(options)), usesGpu_(usesGpu), model_(std::move(model)) {
  for (const auto& output : model_.graph().output()) outputs_.emplace_back(output.name());
}

size_t Sessions::threads() const { return options_.threads > 0 ? options_.threads : coreCount(); }

const runtime::Session& Sessions::on(Cores cores) const {
  const bool hasTwo = threads() > 1 && !usesGpu_;
  const bool alone = hasTwo && cores == Cores::kOne;
  Lazy& own = sessions_[alone ? 1 : 0];
  std::call_once(own.opened, [&] {
    runtime::SessionOptions options = options_;
    if (alone) options.threads = 1;
    own.session = passes::openSession(model_, options);
    if (!hasTwo) onnx::ModelProto().Swap(&model_);
    releaseFreedMemory();
  });
  return own.session.value();
}

}  // namespace graft::predict
