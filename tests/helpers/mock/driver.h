// CUDA's streams, as ORT 1.26 uses them: each thread has its own, which ends with it.
#pragma once

#include <array>
#include <cstddef>

namespace mock {

/// Its work is done only when it is synchronised. It has no destructor, which MinGW would call
/// late.
struct Stream {
  struct Copy {
    void* to;
    const void* from;
    size_t bytes;
  };

  bool busy = false;
  std::array<Copy, 8> copies{};
  size_t pending = 0;
};

Stream& threadStream();

}  // namespace mock
