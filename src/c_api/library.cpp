// What belongs to the whole process.
#include "c_api/status.h"
#include "c_api/values.h"
#include "graft/op_library.h"

const char* graft_version() { return GRAFT_VERSION; }

graft_status graft_load_op_library(const char* path, graft_error** error) {
  using namespace graft::c_api;
  return guarded(error, [&] { graft::loadOpLibrary(requiredPath(path, "path")); });
}
