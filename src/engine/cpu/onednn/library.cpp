#include "engine/cpu/onednn/library.h"

#include "graft/op/base.h"
#include "support/shared_library.h"

namespace graft::engine::cpu::onednn {

void* symbol(const char* name) {
  static const SharedLibrary kLibrary(thisBinary().replace_filename(libraryFileName("graft_dnnl")));
  if (!kLibrary) {
    op::fail("it needs oneDNN, which belongs beside libgraft_engine.so: ", kLibrary.error());
  }
  void* found = kLibrary.find<void>(name);
  if (found == nullptr) op::fail("libgraft_dnnl.so lacks ", name);
  return found;
}

void check(dnnl_status_t status) {
  if (status != dnnl_success) op::fail("oneDNN says: ", GRAFT_DNNL(status2str)(status));
}

dnnl_engine_t engine() {
  static dnnl_engine* const kEngine =
      create(GRAFT_DNNL(engine_destroy), GRAFT_DNNL(engine_create), dnnl_cpu, size_t{0}).release();
  return kEngine;
}

}  // namespace graft::engine::cpu::onednn
