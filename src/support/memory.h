#pragma once

#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace graft {

/// Gives the heap's free pages back to the system. Loading a model leaves many, and the engine,
/// which maps its own memory, cannot use them.
inline void releaseFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace graft
