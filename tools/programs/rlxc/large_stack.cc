#include "tools/programs/rlxc/large_stack.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <exception>
#include <new>

namespace rlx::tools {
namespace {

struct Call {
  const std::function<void()>* body;
  std::exception_ptr error;
};

void* makeCall(void* argument) {
  auto& call = *static_cast<Call*>(argument);
  try {
    (*call.body)();
  } catch (...) {
    call.error = std::current_exception();
  }
  return nullptr;
}

bool startThread(pthread_t& thread, size_t stackBytes, Call& call) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) throw std::bad_alloc();
  const bool started = pthread_attr_setstacksize(&attributes, stackBytes) == 0 &&
                       pthread_create(&thread, &attributes, makeCall, &call) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

}  // namespace

size_t spareAddressBytes() {
  rlim_t bytes = rlim_t{1} << 30U;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit = {};
    if (getrlimit(resource, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur / 8);
  }
  return bytes;
}

void callOnLargeStack(const std::function<void()>& body) {
  constexpr size_t kOrdinaryStackBytes = size_t{8} << 20U;
  Call call = {.body = &body};
  for (size_t bytes = spareAddressBytes(); bytes > kOrdinaryStackBytes; bytes /= 2) {
    pthread_t thread = {};
    if (!startThread(thread, bytes, call)) continue;
    pthread_join(thread, nullptr);
    if (call.error) std::rethrow_exception(call.error);
    return;
  }
  body();  // No better stack is to be had.
}

}  // namespace rlx::tools
