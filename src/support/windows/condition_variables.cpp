// The linker puts these in the place of winpthreads' condition variables, which lose wake-ups: a
// pool's threads then never stop. Here the variable is a counter that each signal raises.
#include <pthread.h>
#include <windows.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>

namespace {

std::atomic_ref<intptr_t> counterOf(pthread_cond_t* condition) {
  static_assert(sizeof(pthread_cond_t) == sizeof(intptr_t));
  return std::atomic_ref(*reinterpret_cast<intptr_t*>(condition));
}

int waitFor(pthread_cond_t* condition, pthread_mutex_t* mutex, DWORD milliseconds) {
  intptr_t seen = counterOf(condition);
  pthread_mutex_unlock(mutex);
  const bool woken = WaitOnAddress(condition, &seen, sizeof seen, milliseconds) != 0;
  pthread_mutex_lock(mutex);
  return woken ? 0 : ETIMEDOUT;
}

}  // namespace

extern "C" {

int __wrap_pthread_cond_init(pthread_cond_t* condition, const pthread_condattr_t* /*attributes*/) {
  counterOf(condition) = 0;
  return 0;
}

int __wrap_pthread_cond_destroy(pthread_cond_t* /*condition*/) { return 0; }

int __wrap_pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return waitFor(condition, mutex, INFINITE);
}

int __wrap_pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                  const timespec* end) {
  using namespace std::chrono;
  const auto left = ceil<milliseconds>(seconds(end->tv_sec) + nanoseconds(end->tv_nsec) -
                                       system_clock::now().time_since_epoch());
  return waitFor(condition, mutex,
                 static_cast<DWORD>(std::clamp<int64_t>(left.count(), 0, INFINITE - 1)));
}

int __wrap_pthread_cond_signal(pthread_cond_t* condition) {
  ++counterOf(condition);
  WakeByAddressSingle(condition);
  return 0;
}

int __wrap_pthread_cond_broadcast(pthread_cond_t* condition) {
  ++counterOf(condition);
  WakeByAddressAll(condition);
  return 0;
}

}  // extern "C"
