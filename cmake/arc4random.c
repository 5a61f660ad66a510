// Debian 12's static libstdc++ calls this for std::random_device. Taking it from glibc would
// need 2.36, which Ubuntu 22.04, and so JetPack 6, does not have.
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

uint32_t arc4random(void) {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0) abort();  // as glibc's does
  return value;
}
