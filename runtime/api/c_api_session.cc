// The C API: thread pools and sessions.
#include "runtime/api/c_api_session.h"

#include <utility>

#include "runtime/api/c_api_pool.h"
#include "runtime/system/system_limits.h"
#include "runtime/system/thread_pool.h"

using namespace rlx::runtime;

namespace {

std::shared_ptr<ThreadPool> newPool(int threads, int spinMicroseconds) {
  const auto spin =
      spinMicroseconds < 0 ? ThreadPool::kDefaultSpin : std::chrono::microseconds(spinMicroseconds);
  return std::make_shared<ThreadPool>(threads == 0 ? usableCores() : threads, spin);
}

}  // namespace

void rlx_session::failBusy() {
  fail(RLX_INVALID_ARGUMENT,
       "the session is busy: it is running, or another thread is using it\n"
       "  give each thread a session of its own; they can share the plan and a pool");
}

void rlx_session::aloneOrLater(const std::function<void()>& change) noexcept {
  guarded([&] {
    if (claim_.tryTake()) {
      const Turn turn(*this);
      if (hasDeferred_) applyDeferred();
      change();
      return;
    }
    const std::scoped_lock lock(deferredMutex_);
    deferred_.push_back(change);
    hasDeferred_ = true;
  });
}

void rlx_session::applyDeferred() {
  const std::scoped_lock lock(deferredMutex_);
  for (const std::function<void()>& change : deferred_) change();
  deferred_.clear();
  hasDeferred_ = false;
}

void rlx_session::enqueue() {
  settleState();
  state.provide();
  runner_.store(pthread_self(), std::memory_order_relaxed);
  session.enqueue();
  owesState = state.exists();
}

void rlx_session::finishRun() {
  const bool wasOwed = std::exchange(owesState, false);
  session.wait();
  if (wasOwed) state.keepOutputs();
}

rlx_status rlx_pool_create(int threads, int spin_microseconds, rlx_pool** pool) {
  return guarded([&] {
    given(pool, "pool") = nullptr;
    *pool = new rlx_pool{newPool(threads, spin_microseconds)};
  });
}

void rlx_pool_destroy(rlx_pool* pool) {
  delete pool;
}

rlx_status rlx_session_create(const rlx_plan* plan, const rlx_session_options* options,
                              rlx_session** session) {
  return guarded([&] {
    given(session, "session") = nullptr;
    const rlx_session_options known = options != nullptr ? takeIn(*options) : rlx_session_options{};
    Session::Options settings;
    settings.pool = known.pool != nullptr ? known.pool->pool : newPool(known.threads, -1);
    if (known.arena != nullptr) {
      settings.arena = std::span(static_cast<std::byte*>(known.arena), known.arena_size);
    }
    if (known.function_count > 0)
      settings.functions = {&given(known.functions, "functions"), known.function_count};
    if (known.plugin_count > 0)
      settings.plugins = {&given(known.plugins, "plugins"), known.plugin_count};
    settings.device = {known.device, known.stream};
    settings.leavesOutputsOnDevice = known.outputs_on_device != 0;
    if (known.seed != 0 || known.has_seed != 0) settings.seed = known.seed;
    settings.verifiesWeights = known.skip_weight_verification == 0;
    if (static_cast<unsigned>(known.native_code) > RLX_NATIVE_NEVER) {
      fail(RLX_INVALID_ARGUMENT, "native_code is no rlx_native_policy");
    }
    settings.nativeCode = known.native_code;
    *session = new rlx_session(given(plan, "plan").plan, settings);
  });
}

void rlx_session_destroy(rlx_session* session) {
  delete session;
}

rlx_status rlx_session_set_input(rlx_session* session, size_t index, const rlx_tensor* tensor) {
  return guarded([&] {
    requireBelow(index, given(session, "session").plan.inputCount());
    session->alone([&] { session->session.setInput(index, tensor); });
  });
}

rlx_status rlx_session_set_output(rlx_session* session, size_t index, void* data,
                                  size_t capacity_bytes) {
  return guarded([&] {
    const std::span memory(static_cast<std::byte*>(data), data != nullptr ? capacity_bytes : 0);
    requireBelow(index, given(session, "session").plan.outputCount());
    session->alone([&] { session->session.setOutput(index, memory); });
  });
}

rlx_status rlx_session_prepare(rlx_session* session) {
  return guarded([&] {
    given(session, "session").alone([&] {
      session->settleState();
      session->state.provide();
      session->session.prepare();
    });
  });
}

rlx_status rlx_session_run(rlx_session* session) {
  return guarded([&] {
    given(session, "session").alone([&] {
      session->enqueue();
      session->finishRun();
    });
  });
}

rlx_status rlx_session_enqueue(rlx_session* session) {
  return guarded([&] { given(session, "session").alone([&] { session->enqueue(); }); });
}

rlx_status rlx_session_wait(rlx_session* session) {
  return guarded([&] { given(session, "session").alone([&] { session->finishRun(); }); });
}

rlx_status rlx_session_output(const rlx_session* session, size_t index, rlx_tensor* tensor) {
  return guarded([&] {
    requireBelow(index, given(session, "session").plan.outputCount());
    session->requireIdle();
    given(tensor, "tensor") = session->session.output(index);
  });
}

void rlx_session_set_seed(rlx_session* session, uint64_t seed) {
  if (session != nullptr) session->aloneOrLater([=] { session->session.setSeed(seed); });
}

void rlx_session_set_timeout(rlx_session* session, double seconds) {
  if (session == nullptr) return;
  session->aloneOrLater([=] { session->session.supervisor().setTimeout(seconds); });
}

void rlx_session_cancel(rlx_session* session) {
  if (session != nullptr) session->session.supervisor().cancel();
}

rlx_status rlx_session_describe(const rlx_session* session, rlx_session_stats* stats) {
  return guarded([&] {
    const Session& inner = given(session, "session").session;
    if (!session->isInCallback()) session->requireIdle();
    handOut({.arena_bytes = inner.arena().tensorBytes(),
             .scratch_bytes = inner.arena().scratchBytes(),
             .arena_growths = inner.arena().growths(),
             .threads = inner.context().workerCount(),
             .instruction_set = rlx::cpu::nameOf(inner.context().isa),
             .native_code = inner.nativeState(),
             .has_run_native_code = inner.hasRunNativeCode() ? 1 : 0,
             .cache_bytes = inner.cache().bytes()},
            stats);
  });
}

void rlx_session_set_profiler(rlx_session* session, rlx_profiler profiler, void* user) {
  if (session == nullptr) return;
  session->aloneOrLater([=] { session->session.supervisor().setProfiler(profiler, user); });
}

const char* rlx_session_slow_path(const rlx_session* session, size_t thunk) {
  const Device* device = session != nullptr ? session->session.device() : nullptr;
  const SlowPath reason = device != nullptr ? device->slowPathOf(thunk) : nullptr;
  return reason != nullptr ? reason : "";
}
