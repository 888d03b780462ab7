#include "runtime/system/process.h"

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/system/error.h"

namespace rlx::runtime {

uint32_t currentProcessNumber = 1;

namespace {

[[gnu::constructor]] void countForks() {
  pthread_atfork(nullptr, nullptr, [] { ++currentProcessNumber; });
}

}  // namespace

uint64_t seedFromSystem() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0) {
    fail(RLX_UNAVAILABLE, "the system gives no random seed: %s\n  give the session one",
         std::strerror(errno));
  }
  return seed;
}

}  // namespace rlx::runtime
