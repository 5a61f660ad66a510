#include "c_api/status.h"

#include <filesystem>
#include <new>

#include "c_api/values.h"

struct graft_error {
  std::string message;
};

namespace graft::c_api {
namespace {

// It needs no memory, and is never freed.
graft_error outOfMemory;

graft_status report(graft_status status, const char* message, graft_error** error) {
  if (error != nullptr) *error = new graft_error{validUtf8(message)};
  return status;
}

}  // namespace

graft_status reportCurrentException(graft_error** error) noexcept try {
  try {
    throw;
  } catch (const Error& thrown) {
    const bool failedCheck = thrown.kind() == Error::Kind::kCheckFailed;
    return report(failedCheck ? GRAFT_CHECK_FAILED : GRAFT_BAD_INPUT, thrown.what(), error);
  } catch (const std::filesystem::filesystem_error& thrown) {
    return report(GRAFT_BAD_INPUT, thrown.what(), error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& thrown) {
    return report(GRAFT_OTHER_ERROR, thrown.what(), error);
  } catch (...) {
    return report(GRAFT_OTHER_ERROR, "an exception of an unknown type was thrown", error);
  }
} catch (...) {
  if (error != nullptr) *error = &outOfMemory;
  return GRAFT_OUT_OF_MEMORY;
}

}  // namespace graft::c_api

const char* graft_error_message(const graft_error* error) {
  if (error == &graft::c_api::outOfMemory) return "there is not enough memory";
  return error == nullptr ? nullptr : error->message.c_str();
}

void graft_error_free(graft_error* error) {
  if (error != &graft::c_api::outOfMemory) delete error;
}
