// oneDNN's C API. The library is loaded when a layer first needs it, since it has 60 MB and a C++
// runtime of its own.
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <memory>

namespace graft::engine::cpu::onednn {

void* symbol(const char* name);

/// The function of that name, which has a prefix in our copy. Throws, with the cause, if the
/// library does not load.
#define GRAFT_DNNL(name)                                                    \
  ([] {                                                                     \
    static const auto kFunction = reinterpret_cast<decltype(&dnnl_##name)>( \
        ::graft::engine::cpu::onednn::symbol("graft_dnnl_" #name));         \
    return kFunction;                                                       \
  }())

void check(dnnl_status_t status);

/// The CPU's. It is never destroyed.
dnnl_engine_t engine();

template <class T>
using Owned = std::unique_ptr<T, dnnl_status_t (*)(T*)>;

/// Calls a function whose first argument receives a new object.
template <class T, class Create, class... Arguments>
Owned<T> create(dnnl_status_t (*destroy)(T*), Create make, Arguments... arguments) {
  T* made = nullptr;
  check(make(&made, arguments...));
  return {made, destroy};
}

}  // namespace graft::engine::cpu::onednn
