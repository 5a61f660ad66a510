// Exceptions become statuses at the C boundary.
#pragma once

#include "graft/c_api.h"

namespace graft::c_api {

/// For a catch block. `error` may be null.
graft_status reportCurrentException(graft_error** error) noexcept;

template <class Work>
graft_status guarded(graft_error** error, const Work& work) noexcept {
  if (error != nullptr) *error = nullptr;
  try {
    work();
    return GRAFT_OK;
  } catch (...) {
    return reportCurrentException(error);
  }
}

}  // namespace graft::c_api
