// The one symbol that libgraft_ops exports.
#include "ops/ops.h"

GRAFT_OP_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                          const OrtApiBase* base) {
  return graft::op::registerOps<graft::ops::addAllOps>("graft_ops", options, base);
}
