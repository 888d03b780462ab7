#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/api/c_api.h"
#include "runtime/session/endpoints.h"
#include "runtime/session/session.h"
#include "runtime/session/state.h"
#include "runtime/system/process.h"

/// A session and its state, which serve one call at a time.
// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct rlx_session {
  rlx_session(const std::shared_ptr<const rlx::runtime::Plan>& source,
              const rlx::runtime::Session::Options& options)
      : plan(*source), session(source, options), state(plan, session) {}

  /// Calls `body`, or throws if another call is in progress.
  template <typename Body>
  void alone(const Body& body) {
    if (!claim_.tryTake()) failBusy();
    const Turn turn(*this);
    if (hasDeferred_.load(std::memory_order_relaxed)) applyDeferred();
    body();
  }
  /// The same, but a callback of the run in progress may do it too.
  template <typename Body>
  void aloneOrInCallback(const Body& body) {
    isInCallback() ? body() : alone(body);
  }
  /// For a setting, which has no status to refuse with: it waits for the call in progress to end.
  void aloneOrLater(const std::function<void()>& change) noexcept;
  bool isInCallback() const { return runner_.load(std::memory_order_relaxed) == pthread_self(); }
  void requireIdle() const {
    if (claim_.isTaken()) failBusy();
  }

  void enqueue();
  /// Waits for what was enqueued, and makes its outputs the state.
  void finishRun();
  void settleState() {
    if (owesState) finishRun();
  }

  const rlx::runtime::Plan& plan;
  rlx::runtime::Session session;
  rlx::runtime::State state;
  bool owesState = false;  ///< A run was enqueued, and its outputs are not yet the state.

 private:
  /// Ends the call that took the claim.
  struct Turn {
    explicit Turn(rlx_session& owner) : handle(owner) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      handle.runner_.store({}, std::memory_order_relaxed);
      handle.claim_.release();
    }

    rlx_session& handle;
  };

  [[noreturn]] static void failBusy();
  void applyDeferred();

  rlx::runtime::Claim claim_;
  std::atomic<pthread_t> runner_{};
  std::atomic<bool> hasDeferred_ = false;
  std::mutex deferredMutex_;
  std::vector<std::function<void()>> deferred_;
};
